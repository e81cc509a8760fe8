import { tryReadFields } from '../../core/log/info.js';
import type { Reader } from '../../core/log/log.js';
import type { Ref } from '../../store/keys.js';
import { forEachConcurrently } from '../../util/concurrent.js';
import { hasCode } from '../../util/errors.js';

const PARTITIONS_AT_ONCE = 16;

/**
 * Lists under their pools the sessions that went cold under format 1, which takes reading their snapshots. A partition
 * is read once, unless it has a session that cannot be: `onDamaged` is told of that one, each time.
 */
export async function indexColdSessions(runtime: Reader, onDamaged: (ref: Ref, error: Error) => void): Promise<void> {
  const { store } = runtime;
  await forEachConcurrently(await store.poolIndex.incomplete(), PARTITIONS_AT_ONCE, async (partition) => {
    let complete = true;
    for await (const page of store.indexes.created([partition])) {
      const refs = page.map(({ ref }) => ref);
      const found: Parameters<typeof store.poolIndex.addCold>[1] = [];
      for (const [at, { row }] of (await store.inspect(refs, ['id'])).entries()) {
        if (row === undefined) continue;
        const ref = refs[at] as Ref;
        try {
          const { pool, incarnation } = (await tryReadFields({ runtime, ref }, ['pool', 'incarnation']))?.fields ?? {};
          if (pool !== undefined && incarnation !== undefined) found.push({ ref, row, pool, incarnation });
        } catch (error) {
          if (!hasCode(error, 'ARCHIVE_DAMAGED')) throw error;
          complete = false;
          onDamaged(ref, error);
        }
      }
      if (found.length > 0) await store.poolIndex.addCold(partition, found);
    }
    if (complete) await store.poolIndex.addCold(partition, [], true);
  });
}
