import { purge } from '../src/core/log/delete.js';
import { sidOf } from '../src/model/names.js';
import type { Deletion } from '../src/store/indexes.js';
import { groupBy } from '../src/util/concurrent.js';
import { ignoring } from '../src/util/errors.js';
import type { Pass } from './pass.js';

/**
 * Acts on passed deadlines that nobody else has noticed, and finishes the deletions of clients that died.
 * Takeovers do not wait for it: serving hosts find expired leases themselves.
 */
export async function reap(pass: Pass): Promise<void> {
  const { runtime, report } = pass;
  const { store } = runtime;
  store.probeReplicas();
  for await (const due of store.indexes.due({ index: 'deadlines' }, await store.indexes.now())) {
    await pass.each('reaper', due, 16, async ({ ref }, { entry }) => {
      const request = { entry, availableMs: store.availability.forMs };
      // READ_ONLY means that a restore is due.
      if (await store.run('reap', ref, request, { housekeeping: true }).catch(ignoring('READ_ONLY'))) report.reaped++;
    });
  }
  const deletions: Deletion[] = [];
  for await (const deletion of store.indexes.deletions(await store.indexes.now())) deletions.push(deletion);
  const trees = groupBy(deletions, (each) => ('log' in each ? sidOf(each.log).split('~', 1)[0] : each.entry));
  for (const tree of trees.values()) {
    if (pass.stopped) return;
    try {
      await purge(runtime, tree);
      report.reaped += tree.length;
    } catch (error) {
      pass.failed('reaper', error);
    }
  }
}
