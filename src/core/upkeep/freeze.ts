import { mergeSegments } from '../../archive/merge.js';
import { MissingFile } from '../../archive/storage.js';
import { infoOf } from '../../model/record.js';
import type { ColdRow } from '../../store/tail.js';
import type { Log } from '../log/log.js';

/** Fields that say how a record stands in Redis, and nothing about its session. */
const PASSING_FIELDS = ['entries', 'files', 'followedUntil', 'flushingUntil'];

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
