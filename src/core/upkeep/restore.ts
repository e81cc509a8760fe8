import { Archive } from '../../archive/archive.js';
import { creationOf, latestTip } from '../../archive/branches.js';
import type { SessionFolder } from '../../archive/folder.js';
import { incarnationOf } from '../../archive/layout.js';
import { markerGone } from '../../archive/storage.js';
import { type Effect, setAll } from '../../model/effects.js';
import type { Partition, Ref } from '../../store/keys.js';
import { forEachConcurrently, groupBy } from '../../util/concurrent.js';
import { hasCode } from '../../util/errors.js';
import { validate } from '../../util/validate.js';
import { type ConnectOptions, connectSchema } from '../connect-options.js';
import type { Reader } from '../log/log.js';
import { install, replayed } from '../log/rebuild.js';
import { pair } from './deployment.js';
import { freeze } from './freeze.js';
import { raiseArchiveMarker } from './markers.js';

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

class Unpublished extends Error {}

/** Resolves how many records it replayed: none when Redis has the session, as after an interrupted run. */
async function restoreFolder(
  runtime: Reader,
  folder: SessionFolder,
  lost: Set<Partition>,
  parents: Ref[],
): Promise<number> {
  const segments = await folder.segments();
  const watermark = await latestTip(folder, segments);
  if (!watermark) return 0;
  const creation = await creationOf(folder, segments);
  const ref = runtime.store.keys.ref(creation);
  const log = { runtime, ref };
  if (!lost.has(ref.partition)) return 0;
  const [present] = await runtime.store.inspect([ref], ['openChildren'], { whileUnready: true });
  if (present?.fields?.openChildren.length) parents.push(ref);
  if (present?.fields || present?.row) return 0;

  const types = new Set<string>();
  async function* effects(): AsyncGenerator<Effect[]> {
    yield* replayed(log, incarnationOf(folder.path) ?? '', watermark as NonNullable<typeof watermark>, ({ event }) =>
      types.add(event.type),
    );
    if (creation.draft && !types.has('baton.published')) throw new Unpublished();
    yield setAll({ files: segments.length });
  }
  try {
    await install(log, effects());
  } catch (error) {
    // An import that had not ended was never a session.
    if (error instanceof Unpublished) return 0;
    throw error;
  }
  if (types.has('baton.child_spawned')) parents.push(ref);
  // What was cold goes cold again at once, so that a restore needs no more memory than the lost Redis had.
  if (await folder.readSnapshot(watermark)) await freeze(log, Number.MAX_SAFE_INTEGER, { restoring: true });
  return watermark.seq;
}

/** Fails where `connect` would start a new deployment: with Redis empty, an unmounted volume looks like an unused one. */
export async function requireArchive(given: ConnectOptions): Promise<void> {
  const archive = await Archive.open(validate(connectSchema, given, 'options').archive);
  if ((await archive.marker()) === undefined) throw markerGone(archive.storage.location);
}

/** Rebuilds the partitions that Redis has lost, for every tenant. It can be interrupted and run again. */
export async function restore(runtime: Reader, { skipDamaged, onProgress }: RestoreOptions = {}): Promise<Restored> {
  const { store, archive } = runtime;
  await pair(store, archive);
  const lost = new Set(await store.namespace.unready());
  const restored: Restored = { sessions: 0, records: 0, damaged: [], complete: true };
  if (lost.size === 0) return restored;
  await raiseArchiveMarker(store, archive);

  const folders: SessionFolder[] = [];
  for (const tenant of await archive.tenantFolders()) {
    const { live, deleted } = await archive.sessionFolders(tenant);
    for (const folder of live) folders.push(folder);
    await forEachConcurrently(deleted, AT_ONCE, (folder) => folder.removeIfDeleted());
  }
  const parents: Ref[] = [];
  let done = 0;
  // Folders that may be of one id go one after another, newest first, and the first one stands.
  const namesakes = groupBy(folders, ({ path }) => path.slice(0, path.lastIndexOf('.')));
  await forEachConcurrently(namesakes.values(), AT_ONCE, async (group) => {
    for (const folder of group) {
      try {
        const records = await restoreFolder(runtime, folder, lost, parents);
        restored.records += records;
        if (records > 0) restored.sessions++;
      } catch (error) {
        if (!hasCode(error, 'ARCHIVE_DAMAGED')) throw error;
        restored.damaged.push({ folder: folder.path, message: error.message });
      }
      onProgress?.({ done: ++done, total: folders.length });
    }
  });

  restored.complete = restored.damaged.length === 0 || skipDamaged === true;
  if (!restored.complete) return restored;
  await forEachConcurrently(parents, AT_ONCE, (ref) => store.run('reap', ref, { children: true, restoring: true }));
  await store.namespace.markReady();
  return restored;
}
