import { logDigest, tombstoneOf } from '../../archive/layout.js';
import { type Deletion, deletionOf } from '../../store/indexes.js';
import type { Ref } from '../../store/keys.js';
import { refusalError } from '../../store/refusals.js';
import type { AnswerOf, Obstacle, RequestOf } from '../../store/transitions.js';
import { forEachConcurrently, groupBy } from '../../util/concurrent.js';
import { BatonError, hasCode } from '../../util/errors.js';
import type { WriteOptions } from '../options.js';
import { incarnationsOf, thaw, thawWithoutFiles } from './cold.js';
import type { Log, Reader } from './log.js';
import { takePositions } from './positions.js';

/** How long after a delete its folder is looked at again, for a file from an archiver that wrote and then died. */
const SECOND_LOOK_MS = 3_600_000;
const AT_ONCE = 8;

/** Takes a session out of Redis, and leaves its files to `purge`. Only retention minds that a cold one's are lost. */
export function fence(
  { runtime, ref }: Log,
  { idempotencyKey, ...conditions }: RequestOf<'delete'> & WriteOptions,
): Promise<AnswerOf<'delete'>> {
  const thawMember = (member: Ref): Promise<void> =>
    thaw({ runtime, ref: member }).catch((error: unknown) => {
      if (!hasCode(error, 'ARCHIVE_DAMAGED') || conditions.idleBefore !== undefined) throw error;
      return thawWithoutFiles({ runtime, ref: member }, member.sid !== ref.sid);
    });
  return runtime.store.run('delete', ref, conditions, { idempotencyKey, thaw: thawMember });
}

/** Fences first, then leaves a tombstone, then removes the files. Resolves what stood in retention's way, if anything. */
export async function deleteLog(log: Log, options: RequestOf<'delete'> & WriteOptions): Promise<Obstacle | undefined> {
  const { runtime, ref } = log;
  // A caller can still be refused cleanly here. Baton's own deletes go ahead, and leave the files to the reaper.
  if (options.incarnation === undefined && options.idleBefore === undefined) await runtime.archive.marker();
  const { deleted = [], obstacle } = await fence(log, options);
  const deletions = deleted.map((entry) => deletionOf(entry, ref.partition));
  const stood = await purge(runtime, deletions).catch((cause: unknown) => {
    // The fence stands, so this must not read as a refusal.
    const message = `Session ${JSON.stringify(ref.id)} is deleted from Redis, but its files may remain until a worker has removed them.`;
    throw new BatonError('OUTCOME_UNKNOWN', message, { session: ref.id, reason: 'files_remain', cause });
  });
  return stood ? obstacle : deleteLog(log, options);
}

/**
 * Removes deleted sessions' files, as the reaper does for a client that died before it could. One note in the journal
 * comes first and names them all, so that no loss of Redis brings back a part of a tree.
 * Resolves false if a failover has undone a fence. That session keeps its files.
 */
export async function purge({ store, archive }: Reader, deletions: Deletion[]): Promise<boolean> {
  for (const deletion of deletions.filter((each) => 'tombstone' in each)) {
    await archive.sweepUnder(deletion.tombstone);
    await store.indexes.purged(deletion);
  }
  const fenced = deletions.filter((each) => 'log' in each);
  if (fenced.length === 0) return true;
  const positions = await takePositions(
    store,
    fenced.map(({ partition }) => partition),
  );
  const present = await incarnationsOf(
    store,
    fenced.map(({ log }) => store.keys.ref(log)),
  );
  const due = fenced
    .filter(({ incarnation }, at) => present[at] !== incarnation)
    .map((deletion) => {
      const position = positions.get(deletion.partition)?.position;
      if (position === undefined) throw refusalError({ refused: 'NOT_READY' }, deletion.log.id);
      const folder = archive.folder(deletion.log, deletion.incarnation);
      return { deletion, folder, position, deleted: logDigest(deletion.log) };
    });
  const entries = due.map(({ deletion, folder, ...rest }) => ({
    ...rest,
    partition: deletion.partition.number,
    folder: folder.path,
  }));
  // On a full disk, only removing the files makes room for the note.
  const full = await archive.journal.note(entries).catch((error: unknown) => {
    if (!hasCode(error, 'STORE_FULL')) throw error;
    return true;
  });
  // Parents before their children, whom a restore does not bring back without them.
  const generations = groupBy(due, ({ deletion }) => deletion.log.id.split('~').length);
  for (const [, some] of [...generations].sort(([a], [b]) => a - b)) {
    await forEachConcurrently(some, AT_ONCE, ({ folder, deleted, position }) => folder.delete(deleted, position));
  }
  if (full) await archive.journal.note(entries);
  await forEachConcurrently(due, AT_ONCE, ({ deletion, folder }) =>
    store.indexes.purged(deletion, { afterMs: SECOND_LOOK_MS, tombstone: tombstoneOf(folder.path) }),
  );
  return due.length === fenced.length;
}
