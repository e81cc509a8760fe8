import { z } from 'zod';
import { setAll } from '../../model/effects.js';
import type { SessionFields, StoredFields } from '../../model/fields.js';
import type { LogName } from '../../model/names.js';
import { type ColdRow, tailOfRow } from '../../store/tail.js';
import type { Log } from './log.js';
import { install, installSnapshot, replayed } from './rebuild.js';

const LATEST_STAMP = 1e13 - 1;
const snapshotSchema = z.record(z.string(), z.string());

async function rowOf({ runtime, ref }: Log): Promise<string | undefined> {
  return (await runtime.store.inspect([ref], ['id']))[0]?.row;
}

export async function snapshotOf({ runtime, ref }: Log, row: string): Promise<StoredFields | undefined> {
  const { incarnation, watermark } = tailOfRow(row);
  const snapshot = snapshotSchema.safeParse(
    await runtime.archive.folder(ref, incarnation).readSnapshot(watermark),
  ).data;
  return snapshot?.incarnation === incarnation && snapshot.chain === watermark.chain ? snapshot : undefined;
}

/** Brings a cold session's record back into Redis, from its snapshot or else from its log. Its events stay in files. */
export async function thaw(log: Log): Promise<void> {
  const row = await rowOf(log);
  if (row === undefined) return;
  const { incarnation, watermark } = tailOfRow(row);
  try {
    const snapshot = await snapshotOf(log, row);
    await (snapshot ? installSnapshot(log, snapshot, row) : install(log, replayed(log, incarnation, watermark), row));
  } catch (error) {
    // Its files are no fault if someone else has thawed or deleted it since.
    if ((await rowOf(log)) === row) throw error;
  }
}

/** The little that is known of a cold session whose files are lost: enough to list it and to delete it. */
export function fieldsOfRow({ tenant, id, kind }: LogName, row: string): Partial<SessionFields> {
  const [incarnation, lastSeq, chain, project, , tokenTotal] = JSON.parse(row) as ColdRow;
  const createdAt = Math.floor(Number.parseInt(incarnation.slice(0, 13), 16) / 1000);
  return {
    tenant,
    id,
    kind,
    project,
    incarnation,
    chain,
    createdAt,
    updatedAt: createdAt,
    failure: 'Its files are lost.',
    lastSeq,
    archivedSeq: lastSeq,
    tokenTotal,
  };
}

export async function thawWithoutFiles(log: Log): Promise<void> {
  const row = await rowOf(log);
  if (row === undefined) return;
  const fields = fieldsOfRow(log.ref, row);
  const timeIn = async (index: 'cold' | 'finished'): Promise<number | undefined> => {
    const which = { index, tenant: log.ref.tenant, project: fields.project ?? '' };
    for await (const page of log.runtime.store.indexes.due(which, LATEST_STAMP)) {
      const own = page.find(({ ref }) => ref.sid === log.ref.sid);
      if (own) return own.at;
    }
    return undefined;
  };
  // The row lacks these times, and without them the record would not answer for its index entries.
  await install(
    log,
    [setAll({ ...fields, idleSince: await timeIn('cold'), finishedAt: await timeIn('finished') })],
    row,
  );
}
