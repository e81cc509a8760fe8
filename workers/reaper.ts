import { purge } from '../src/core/log/delete.js';
import { copyDueSettings } from '../src/core/pools/settings.js';
import { sidOf } from '../src/model/names.js';
import type { Deletion } from '../src/store/indexes.js';
import { groupBy } from '../src/util/concurrent.js';
import { ignoring } from '../src/util/errors.js';
import type { Pass } from './pass.js';

/**
 * Acts on passed deadlines that nobody else has noticed, and finishes the deletions of clients that died.
 * Takeovers and timers do not wait for it: serving hosts act on those themselves.
 */
export async function reap(pass: Pass): Promise<void> {
  const { runtime, report } = pass;
  const { store } = runtime;
  store.probeReplicas();
  for (const index of ['times', 'deadlines'] as const) {
    for await (const due of store.indexes.due({ index }, await store.indexes.now())) {
      await pass.each('reaper', due, 16, async ({ ref }, { entry }) => {
        const request = { entries: [entry], availableMs: store.availability.forMs };
        const acting =
          ref.kind === 'pool' ? copyDueSettings(store, ref) : store.run('reap', ref, request, { housekeeping: true });
        // READ_ONLY means that a restore is due.
        await acting.then(() => report.reaped++, ignoring('READ_ONLY'));
      });
    }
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
