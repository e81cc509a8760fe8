import { Archive } from '../../archive/archive.js';
import type { SessionFolder, Tombstone } from '../../archive/folder.js';
import { markerGone } from '../../archive/storage.js';
import { forEachConcurrently } from '../../util/concurrent.js';
import { validate } from '../../util/validate.js';
import { type ConnectOptions, connectSchema } from '../connect-options.js';
import type { Reader } from '../log/log.js';
import { positionsOf, whileClosed } from './catch-up.js';
import type { Deployment } from './deployment.js';
import { raiseArchiveMarker } from './markers.js';
import { Reconciliation } from './reconcile.js';

/** For `restore`. */
export interface RestoreOptions {
  /** Finish without the sessions whose files are damaged. Their files stay. */
  skipDamaged?: boolean;
  onProgress?(progress: { done: number; total: number }): void;
}

/** What a restore has done. */
export interface Restored {
  /** The sessions and project logs that this run put into Redis. */
  sessions: number;
  records: number;
  damaged: { folder: string; message: string }[];
  /** Whether Redis takes writes again. */
  complete: boolean;
}

const AT_ONCE = 16;

/** Fails where `connect` would start a new deployment: with Redis empty, an unmounted volume looks like an unused one. */
export async function requireArchive(given: ConnectOptions): Promise<void> {
  const archive = await Archive.open(validate(connectSchema, given, 'options').archive);
  if ((await archive.marker()) === undefined) throw markerGone(archive.storage.location);
}

async function scanArchive(runtime: Reader, { skipDamaged, onProgress }: RestoreOptions): Promise<Restored> {
  const { store, archive } = runtime;
  const closed = (await store.positions.step('restore', store.keys.partitions)).filter(({ ready }) => !ready);
  await raiseArchiveMarker(store, archive);
  const reconciliation = new Reconciliation(runtime, closed, await archive.journal.ahead(positionsOf(closed)));

  const folders: SessionFolder[][] = [];
  const tombstones: Tombstone[][] = [];
  for (const tenant of await archive.tenantFolders()) {
    const { live, deleted } = await archive.sessionFolders(tenant);
    folders.push(live);
    tombstones.push(await archive.tombstones(tenant));
    await forEachConcurrently(deleted, AT_ONCE, (folder) => folder.removeIfDeleted());
  }
  await reconciliation.applyDeletes(tombstones.flat());
  const progress = { done: 0, total: folders.flat().length };
  await reconciliation.applyFolders(folders.flat(), () => {
    progress.done++;
    onProgress?.({ ...progress });
  });

  const complete = reconciliation.result.damaged.length === 0 || skipDamaged === true;
  if (complete) await reconciliation.finish(closed);
  return { ...reconciliation.result, complete };
}

/** Rebuilds the partitions that Redis has lost, or has far behind the archive. It can be interrupted and run again. */
export async function restore(
  runtime: Reader & { deployment: Deployment },
  options: RestoreOptions = {},
): Promise<Restored> {
  const { deployment } = runtime;
  let restored: Restored = { sessions: 0, records: 0, damaged: [], complete: true };
  // It takes a second round only if Redis restarts during the first.
  while (restored.complete && !(await deployment.join())) {
    restored = await whileClosed(runtime, (own) => scanArchive(own, options));
  }
  const { sessions, records } = deployment.caughtUp;
  deployment.caughtUp = { sessions: 0, records: 0 };
  return { ...restored, sessions: restored.sessions + sessions, records: restored.records + records };
}
