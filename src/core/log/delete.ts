import { tombstoneOf } from '../../archive/layout.js';
import { parseSid } from '../../model/names.js';
import type { Debris } from '../../store/indexes.js';
import { forEachConcurrently } from '../../util/concurrent.js';
import { BatonError, hasCode } from '../../util/errors.js';
import { thawWithoutFiles } from './cold.js';
import type { Log, Reader } from './log.js';

/** How long after a delete its folder is looked at again, for a file from an archiver that wrote and then died. */
const SECOND_LOOK_MS = 3_600_000;

/** See lua/delete.lua. */
export interface DeleteConditions {
  incarnation?: string;
  idleBefore?: number;
  dryRun?: boolean;
  idempotencyKey?: string;
}

/** Fences first, then leaves a tombstone, then removes the files. Resolves what stood in retention's way, if anything. */
export async function deleteLog(
  log: Log,
  { idempotencyKey, ...conditions }: DeleteConditions,
): Promise<string | undefined> {
  const { runtime, ref } = log;
  const fence = (): Promise<{ debris?: string[]; obstacle?: string }> =>
    runtime.store.run('delete', ref, conditions, { idempotencyKey });
  const { debris = [], obstacle } = await fence().catch(async (error: unknown) => {
    if (!hasCode(error, 'ARCHIVE_DAMAGED') || conditions.idleBefore !== undefined) throw error;
    await thawWithoutFiles(log);
    return fence();
  });
  await forEachConcurrently(debris, 8, (words) =>
    purge(runtime, { partition: ref.partition, entry: `X ${'0'.repeat(13)} ${words}`, words: words.split(' ') }),
  ).catch((cause: unknown) => {
    // The fence stands, so this must not read as a refusal.
    const message = `Session ${JSON.stringify(ref.id)} is deleted from Redis, but its files may remain until a worker has removed them.`;
    throw new BatonError('OUTCOME_UNKNOWN', message, { session: ref.id, reason: 'files_remain', cause });
  });
  return obstacle;
}

/** Removes a deleted session's files. The reaper does this for a client that died before it could. */
export async function purge({ store, archive }: Reader, debris: Debris): Promise<void> {
  const [first = '', incarnation] = debris.words;
  if (incarnation === undefined) {
    await archive.sweepUnder(first);
    return store.indexes.purged(debris);
  }
  const folder = archive.folder(parseSid(first), incarnation);
  await folder.delete();
  await store.indexes.purged(debris, { afterMs: SECOND_LOOK_MS, word: tombstoneOf(folder.path) });
}
