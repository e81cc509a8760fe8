import { randomUUID } from 'node:crypto';
import type { Archive } from '../../archive/archive.js';
import { PARTITION_COUNT } from '../../store/keys.js';
import type { ServerFacts } from '../../store/servers.js';
import type { Store } from '../../store/store.js';
import { BatonError } from '../../util/errors.js';
import { FORMAT, raiseArchiveMarker, readMarkers } from './markers.js';
import { beginUpgrade, finishUpgrade } from './upgrade.js';

/** Ties Redis and the archive together, if nobody has yet, and upgrades what Redis has in format 1. */
export async function pair(store: Store, archive: Archive): Promise<void> {
  for (;;) {
    const { inRedis, inArchive } = await readMarkers(store, archive);
    if (!inArchive) await archive.claim({ format: FORMAT, partitions: PARTITION_COUNT, identity: randomUUID() });
    else if ((inRedis ?? inArchive).format < FORMAT) await beginUpgrade(store, inArchive);
    else if (!inRedis) await store.namespace.claim(inArchive);
    else return finishUpgrade(store, archive, inArchive);
  }
}

/** Resolves whether Redis may be written to. It may not when it has lost what the archive still has. */
export async function joinDeployment(store: Store, archive: Archive): Promise<boolean> {
  await pair(store, archive);
  if ((await store.namespace.unready()).length === 0) return true;
  // Looked at again, since another host may have set up and filled a new deployment in the meantime.
  if (await archive.isUsed()) return (await store.namespace.unready()).length === 0;
  await raiseArchiveMarker(store, archive);
  await store.namespace.markReady();
  return true;
}

export function requireSafeServers(servers: ServerFacts[]): void {
  for (const { address, version, supported, evictionPolicy, maxMemory } of servers) {
    if (!supported)
      throw new BatonError(
        'UNAVAILABLE',
        `Redis at ${address} is version ${version}. Baton needs 7.0 or later, or Valkey.`,
      );
    if (maxMemory > 0 && evictionPolicy.startsWith('allkeys')) {
      const message = `Redis at ${address} would evict sessions when full (maxmemory-policy ${evictionPolicy}). Set maxmemory-policy to noeviction.`;
      throw new BatonError('UNAVAILABLE', message, { reason: 'eviction' });
    }
  }
}
