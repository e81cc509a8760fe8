// From format 1 to format 2. Each step is one script that may come twice or late, and what is left to do is read from
// Redis, so any number of processes can upgrade at once and any of them can be killed.
import type { Archive } from '../../archive/archive.js';
import type { Partition } from '../../store/keys.js';
import type { Marker } from '../../store/namespace.js';
import type { UpgradeState, UpgradeStep } from '../../store/plain-scripts.js';
import type { Store } from '../../store/store.js';
import { BatonError } from '../../util/errors.js';
import { FORMAT, raiseArchiveMarker, readMarkers } from './markers.js';

/** What an upgrade would find. */
export interface UpgradePlan {
  /** Whether there is one to begin or to finish. */
  due: boolean;
  /** The running hosts of format 1, which stand in its way. */
  hosts: string[];
  /** Whether Redis has lost data that `baton restore` must bring back afterwards. */
  restoreNeeded: boolean;
}

const SESSIONS_A_CALL = 100;

export function hostsInTheWay(hosts: string[]): BatonError {
  const message =
    `This Baton must upgrade the deployment from format 1 to ${FORMAT}, and hosts of format 1 are running: ` +
    `${hosts.map((host) => JSON.stringify(host)).join(', ')}. Stop them, and try again. Nothing was changed.`;
  return new BatonError('INVALID_INPUT', message, { reason: 'older_hosts', expected: FORMAT, actual: 1 });
}

function stepOn(store: Store, partitions: Partition[], step: UpgradeStep): Promise<UpgradeState[]> {
  return Promise.all(partitions.map((partition) => store.format1.step(partition, step)));
}

export async function planUpgrade(store: Store, archive: Archive): Promise<UpgradePlan> {
  const { inRedis, inArchive } = await readMarkers(store, archive);
  const unbegun = ((inRedis ?? inArchive)?.format ?? FORMAT) < FORMAT;
  const states = await stepOn(store, await store.namespace.unready(), 'look');
  return {
    due: unbegun || states.some((state) => state !== 'done'),
    hosts: unbegun ? await store.format1.raiseMarker() : [],
    restoreNeeded: states.some((state) => state !== 'ready') && (await archive.isUsed()),
  };
}

/** After this there is no way back: no process of format 1 can connect. */
export async function beginUpgrade(store: Store, inArchive: Marker): Promise<void> {
  const hosts = await store.format1.raiseMarker({ ...inArchive, format: FORMAT });
  if (hosts.length > 0) throw hostsInTheWay(hosts);
}

/** Upgrades the partitions that are still in format 1, as one is again if a failover has lost its move. */
export async function finishUpgrade(store: Store, archive: Archive, inArchive: Marker): Promise<void> {
  const unready = await store.namespace.unready();
  const states = await stepOn(store, unready, inArchive.format < FORMAT ? 'close-all' : 'close');
  const partitions = unready.filter((_, at) => states[at] !== 'done');
  if (partitions.length === 0) return;

  await moveKeys(store, partitions);
  await fillInRecords(store, partitions);
  await store.format1.removeJobs();
  if ((await stepOn(store, partitions, 'look')).includes('ready')) await raiseArchiveMarker(store, archive);
  await stepOn(store, partitions, 'open');
  // A failover may have undone some of that.
  await finishUpgrade(store, archive, inArchive);
}

/** A partition is looked at until a scan finds nothing in it, since one misses keys while their slot is moving. */
async function moveKeys(store: Store, partitions: Partition[]): Promise<void> {
  const again: Partition[] = [];
  // One at a time, since Redis serves nobody else during each.
  for (const [partition, sids] of await store.format1.records(partitions, 'lasting')) {
    const state = await store.format1.step(partition, 'move', sids);
    if (state === 'reopened') await store.format1.step(partition, 'close');
    if (state === 'reopened' || (state !== 'done' && sids.length > 0)) again.push(partition);
  }
  if (again.length > 0) await moveKeys(store, again);
}

/** lua/upgrade-sessions.lua says what changes in each. */
async function fillInRecords(store: Store, partitions: Partition[]): Promise<void> {
  for (const [partition, hot] of await store.format1.records(partitions, 'prefix')) {
    const withCold = new Set(hot);
    for await (const page of store.indexes.created([partition])) for (const { ref } of page) withCold.add(ref.sid);
    const all = [...withCold];
    for (let at = 0; at < all.length; at += SESSIONS_A_CALL) {
      const sids = all.slice(at, at + SESSIONS_A_CALL);
      const ref = { ...store.keys.fromSid(sids[0] as string), partition };
      const parents = sids.flatMap((sid) => /^.*(?=~)/.exec(sid) ?? []).filter((sid) => sid.includes('/'));
      await store.run('upgrade-sessions', ref, {}, { sids: [...sids, ...parents], housekeeping: true });
    }
  }
}
