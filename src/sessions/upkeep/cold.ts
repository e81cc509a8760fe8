import { z } from 'zod';
import { mergeSegments } from '../../archive/merge.js';
import { MissingFile } from '../../archive/storage.js';
import { setAll } from '../../model/effects.js';
import type { LogName } from '../../model/names.js';
import { type Fields, infoOf } from '../../model/record.js';
import { type ColdRow, tailOfRow } from '../../store/tail.js';
import type { Log } from '../runtime.js';
import { install, replayed } from './rebuild.js';

/** Fields that say how a record stands in Redis, and nothing about its session. */
const PASSING_FIELDS = ['entries', 'files', 'followedUntil', 'flushingUntil'];
const LATEST_STAMP = 1e13 - 1;
const snapshotSchema = z.record(z.string(), z.string());

async function rowOf({ runtime, ref }: Log): Promise<string | undefined> {
  return (await runtime.store.inspect([ref], ['id']))[0]?.row;
}

export async function snapshotOf({ runtime, ref }: Log, row: string): Promise<Fields | undefined> {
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
    await install(log, snapshot ? [setAll(snapshot)] : replayed(log, incarnation, watermark), row);
  } catch (error) {
    // Its files are no fault if someone else has thawed or deleted it since.
    if ((await rowOf(log)) === row) throw error;
  }
}

/** The little that is known of a cold session whose files are lost: enough to list it and to delete it. */
export function fieldsOfRow({ tenant, id, kind }: LogName, row: string): Fields {
  const [incarnation, lastSeq, chain, project, , tokenTotal] = JSON.parse(row) as ColdRow;
  const createdAt = String(Math.floor(Number.parseInt(incarnation.slice(0, 13), 16) / 1000));
  const counts = { lastSeq: String(lastSeq), archivedSeq: String(lastSeq), tokenTotal: String(tokenTotal) };
  return {
    tenant,
    id,
    kind,
    project,
    incarnation,
    chain,
    createdAt,
    updatedAt: createdAt,
    failure: '"Its files are lost."',
    ...counts,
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

/** Moves a session out of Redis if it was last written by `idleBefore`. Resolves what stood in the way, if anything. */
export async function freeze({ runtime, ref }: Log, idleBefore: number, dryRun = false): Promise<string | undefined> {
  const { store, archive } = runtime;
  const attempt = async (request: object): Promise<string | undefined> =>
    (await store.run<{ obstacle?: string }>('freeze', ref, { idleBefore, ...request })).obstacle;
  const obstacle = await attempt({});
  if (obstacle || dryRun) return obstacle;

  const [{ fields, now = 0 } = {}] = await store.inspect([ref], []);
  if (!fields?.incarnation || fields.lastSeq !== fields.archivedSeq) return 'not_idle';
  const { incarnation, chain = '' } = fields;
  const { lastSeq, project, status, summary } = infoOf(fields, now, true);
  const folder = archive.folder(ref, incarnation);
  const row: ColdRow = [incarnation, lastSeq, chain, project, status, summary.tokenTotal];
  try {
    // This also finds missing files, while Redis still has the record.
    await mergeSegments(folder, { seq: lastSeq, chain }, false);
    await folder.writeSnapshot(
      { seq: lastSeq, chain },
      Object.fromEntries(Object.entries(fields).filter(([field]) => !PASSING_FIELDS.includes(field))),
    );
    const late = await attempt({ row: JSON.stringify(row), incarnation, lastSeq });
    if (late) await folder.removeIfDeleted();
    return late;
  } catch (error) {
    if (await folder.removeIfDeleted()) return 'gone';
    // Compaction replaced a file under this merge. The next pass finds it done.
    if (error instanceof MissingFile) return 'compacting';
    throw error;
  }
}
