import { isoOf } from '../../util/time.js';
import type { Reader } from '../log/log.js';
import { actOnDue } from '../pools/due.js';
import type { Announcement, HostTotals } from './presence.js';

/** A live host, as one tenant sees it. */
export interface HostInfo {
  host: string;
  pools: string[];
  /** How many sessions it serves at once, at most. */
  concurrency: number;
  /** The ids of the sessions that it holds. */
  sessions: string[];
  /** Counted since it connected, and up to two seconds old. */
  totals: HostTotals;
}

/** A session that waits for a host. */
export interface WaitingOffer {
  session: string;
  /** `pool:<name>` or `host:<name>`. */
  target: string;
  since: string;
}

export async function listHosts({ store }: Reader, tenant: string): Promise<HostInfo[]> {
  const hosts = new Map<string, HostInfo>();
  const hostNamed = (host: string): HostInfo => {
    const info = hosts.get(host) ?? {
      host,
      pools: [],
      concurrency: 0,
      sessions: [],
      totals: { appends: 0, handoffs: 0, takeovers: 0 },
    };
    hosts.set(host, info);
    return info;
  };
  for (const entry of await store.namespace.announcements()) {
    const { host, serving, totals } = JSON.parse(entry) as Announcement;
    for (const { pool, concurrency } of serving.filter(
      ({ tenants }) => tenants === 'all' || tenants.includes(tenant),
    )) {
      const info = hostNamed(host);
      info.concurrency += concurrency;
      if (pool !== undefined && !info.pools.includes(pool)) info.pools.push(pool);
    }
    const own = totals.find(([name]) => name === tenant)?.[1];
    if (own) hostNamed(host).totals = own;
  }
  for await (const refs of store.indexes.held(tenant)) {
    for (const { now, fields } of await store.inspect(refs, ['id', 'holder', 'leaseUntil'])) {
      if (fields?.holder && fields.id && fields.leaseUntil > now) hostNamed(fields.holder).sessions.push(fields.id);
    }
  }
  for (const { sessions } of hosts.values()) sessions.sort();
  return [...hosts.values()].sort((a, b) => (a.host < b.host ? -1 : 1));
}

export async function listOffers({ store }: Reader, tenant: string): Promise<WaitingOffer[]> {
  const offers: WaitingOffer[] = [];
  // With no host or worker, nothing else has made offers of what is due.
  await actOnDue(store, store.keys.partitions, await store.indexes.now(), () => undefined);
  for await (const { ref, at, target } of store.indexes.allOffers(tenant))
    offers.push({ session: ref.id, target, since: isoOf(at) });
  return offers.sort((a, b) => (a.since < b.since ? -1 : 1));
}
