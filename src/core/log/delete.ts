import { tombstoneOf } from '../../archive/layout.js';
import type { Deletion } from '../../store/indexes.js';
import { deletionOf } from '../../store/indexes.js';
import type { AnswerOf, Obstacle, RequestOf } from '../../store/transitions.js';
import { forEachConcurrently } from '../../util/concurrent.js';
import { BatonError, hasCode } from '../../util/errors.js';
import type { WriteOptions } from '../options.js';
import { thawWithoutFiles } from './cold.js';
import type { Log, Reader } from './log.js';

/** How long after a delete its folder is looked at again, for a file from an archiver that wrote and then died. */
const SECOND_LOOK_MS = 3_600_000;

/** Fences first, then leaves a tombstone, then removes the files. Resolves what stood in retention's way, if anything. */
export async function deleteLog(
  log: Log,
  { idempotencyKey, ...conditions }: RequestOf<'delete'> & WriteOptions,
): Promise<Obstacle | undefined> {
  const { runtime, ref } = log;
  // A caller can still be refused cleanly here. Baton's own deletes go ahead, and leave the files to the reaper.
  if (conditions.incarnation === undefined && conditions.idleBefore === undefined) await runtime.archive.marker();
  const fence = (): Promise<AnswerOf<'delete'>> => runtime.store.run('delete', ref, conditions, { idempotencyKey });
  const { deleted = [], obstacle } = await fence().catch(async (error: unknown) => {
    if (!hasCode(error, 'ARCHIVE_DAMAGED') || conditions.idleBefore !== undefined) throw error;
    await thawWithoutFiles(log);
    return fence();
  });
  await forEachConcurrently(deleted, 8, (entry) => purge(runtime, deletionOf(entry, ref.partition))).catch(
    (cause: unknown) => {
      // The fence stands, so this must not read as a refusal.
      const message = `Session ${JSON.stringify(ref.id)} is deleted from Redis, but its files may remain until a worker has removed them.`;
      throw new BatonError('OUTCOME_UNKNOWN', message, { session: ref.id, reason: 'files_remain', cause });
    },
  );
  return obstacle;
}

/** Removes a deleted session's files. The reaper does this for a client that died before it could. */
export async function purge({ store, archive }: Reader, deletion: Deletion): Promise<void> {
  if ('tombstone' in deletion) {
    await archive.sweepUnder(deletion.tombstone);
    return store.indexes.purged(deletion);
  }
  const folder = archive.folder(deletion.log, deletion.incarnation);
  await folder.delete();
  await store.indexes.purged(deletion, { afterMs: SECOND_LOOK_MS, tombstone: tombstoneOf(folder.path) });
}
