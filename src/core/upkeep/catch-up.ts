import type { Standing } from '../../store/positions.js';
import type { Store } from '../../store/store.js';
import { thaw } from '../log/cold.js';
import type { Reader } from '../log/log.js';
import { readMarkers } from './markers.js';
import { type Reconciled, Reconciliation } from './reconcile.js';

export const positionsOf = (standings: Standing[]): Map<number, number> =>
  new Map(standings.map(({ partition, position }) => [partition.number, position]));

/** Does `work` over connections of its own, since the others wait for it. */
export async function whileClosed<Result>(given: Reader, work: (runtime: Reader) => Promise<Result>): Promise<Result> {
  const store: Store = given.store.forRestore();
  const runtime = { store, archive: given.archive, closing: given.closing };
  store.archiveAccess = { thaw: (ref) => thaw({ runtime, ref }), rejoin: async () => true };
  try {
    return await work(runtime);
  } finally {
    store.close();
  }
}

/**
 * Opens the partitions that a restart or a failover has closed, with whatever the journal says that they have lost.
 * Those that the journal cannot bring up to the archive are left to a restore.
 */
export function catchUp(given: Reader): Promise<Reconciled | undefined> {
  return whileClosed(given, async (runtime) => {
    const { store, archive } = runtime;
    const standings = await store.positions.step('check', store.keys.partitions);
    const closed = standings.filter((standing) => standing.closed === 'check');
    if (closed.length === 0) return undefined;
    // Another deployment's archive would have nothing ahead.
    await readMarkers(store, archive);
    const ahead = await archive.journal.ahead(positionsOf(closed));
    const leave = (some: Standing[]): Promise<unknown> =>
      store.positions.step(
        'restore',
        some.map(({ partition }) => partition),
      );
    await leave(closed.filter(({ partition }) => ahead.tooFar.has(partition.number)));

    const near = closed.filter(({ partition }) => !ahead.tooFar.has(partition.number));
    const entries = ahead.entries.filter(({ partition }) => !ahead.tooFar.has(partition));
    const reconciliation = new Reconciliation(runtime, near, { ...ahead, entries });
    await reconciliation.applyDeletes([]);
    await reconciliation.applyFolders(
      [...new Set(entries.map(({ folder }) => folder))].map((path) => archive.folderAt(path)),
    );
    const damaged = new Set(reconciliation.result.damaged.map(({ folder }) => folder));
    const blocked = new Set(entries.filter(({ folder }) => damaged.has(folder)).map(({ partition }) => partition));
    await leave(near.filter(({ partition }) => blocked.has(partition.number)));
    await reconciliation.finish(near.filter(({ partition }) => !blocked.has(partition.number)));
    return reconciliation.result;
  });
}
