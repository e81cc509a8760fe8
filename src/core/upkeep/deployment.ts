import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import type { Archive } from '../../archive/archive.js';
import { PARTITION_COUNT } from '../../store/keys.js';
import type { Marker } from '../../store/namespace.js';
import type { ServerFacts } from '../../store/servers.js';
import type { Store } from '../../store/store.js';
import { BatonError } from '../../util/errors.js';

/** The version of what is stored, in Redis and in the archive. */
export const FORMAT = 1;

const markerSchema = z.object({
  format: z.literal(FORMAT),
  partitions: z.literal(PARTITION_COUNT),
  identity: z.string(),
});

function parseMarker(text: string | null | undefined, place: string): Marker | undefined {
  if (text === null || text === undefined) return undefined;
  const format = Number(/"format"\s*:\s*(\d+)/.exec(text)?.[1]);
  if (format > FORMAT) {
    const message = `${place} is in format ${format}, from a newer Baton than this one, which reads format ${FORMAT}. Upgrade agent-baton.`;
    throw new BatonError('INVALID_INPUT', message, { reason: 'newer_format', expected: FORMAT, actual: format });
  }
  try {
    return markerSchema.parse(JSON.parse(text.trim()));
  } catch {
    throw new BatonError(
      'ARCHIVE_DAMAGED',
      `${place} has a marker that Baton cannot read. Bring it back from a backup.`,
    );
  }
}

/** The markers of both places, which must be one deployment's. It changes nothing. */
export async function readMarkers(store: Store, archive: Archive): Promise<{ inRedis?: Marker; inArchive?: Marker }> {
  // The archive's is written first, so it is read second.
  const inRedis = parseMarker(await store.namespace.marker(), `Redis at ${store.topology.address}`);
  const inArchive = parseMarker(await archive.marker(), `The archive at ${archive.storage.location}`);
  if (inRedis && inRedis.identity !== inArchive?.identity) {
    const message =
      `${archive.storage.location} is not the archive of this Redis namespace: it ${inArchive ? "is another deployment's" : 'has no baton.json'}. ` +
      'Give every host and worker the same archive, or use another namespace for a new deployment.';
    throw new BatonError('INVALID_INPUT', message, { reason: 'wrong_archive', path: archive.storage.location });
  }
  return { inRedis, inArchive };
}

/** Ties Redis and the archive together, if nobody has yet. */
export async function pair(store: Store, archive: Archive): Promise<void> {
  const { inRedis, inArchive } = await readMarkers(store, archive);
  if (inRedis) return;
  const fresh = { format: FORMAT, partitions: PARTITION_COUNT, identity: randomUUID() };
  await store.namespace.claim(inArchive ?? (parseMarker(await archive.claim(fresh), 'The archive') as Marker));
  await readMarkers(store, archive);
}

/** Resolves whether Redis may be written to. It may not when it has lost what the archive still has. */
export async function joinDeployment(store: Store, archive: Archive): Promise<boolean> {
  await pair(store, archive);
  if ((await store.namespace.unready()).length === 0) return true;
  // Looked at again, since another host may have set up and filled a new deployment in the meantime.
  if (await archive.isUsed()) return (await store.namespace.unready()).length === 0;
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
