import type { PoolCount } from '../../store/pool-index.js';
import type { Store } from '../../store/store.js';
import { groupBy } from '../../util/concurrent.js';
import { actOnDue } from './due.js';
import { poolRef } from './settings.js';

/** A pool's work at about one moment. */
export interface PoolStats {
  /** Sessions that a host could take now, if it had room and no limit held them back. */
  waiting: number;
  /** Sessions that the pool's hosts have claimed and hold. */
  running: number;
  /** 0 when none is waiting. */
  oldestWaitMs: number;
}

/** One tenant's work in one pool. */
export interface TenantLoad extends PoolStats {
  pool: string;
  tenant: string;
  /** How many of those waiting have an open turn, which only an agent can take. */
  openTurns: number;
  /** How many of those waiting are beyond its `maxRunning`, so that more hosts would not start them. */
  limited: number;
}

export interface PoolScope {
  /** The default is every pool. */
  pool?: string;
  tenants: string[] | 'all';
}

export const sumOf = <Item>(items: Item[], of: (item: Item) => number): number =>
  items.reduce((sum, item) => sum + of(item), 0);
export const oldestOf = (items: { oldestWaitMs: number }[]): number =>
  items.reduce((most, { oldestWaitMs }) => Math.max(most, oldestWaitMs), 0);

export function totalOf(loads: PoolStats[]): PoolStats {
  return {
    waiting: sumOf(loads, ({ waiting }) => waiting),
    running: sumOf(loads, ({ running }) => running),
    oldestWaitMs: oldestOf(loads),
  };
}

/** What the indexes hold. It writes nothing. */
export async function readLoads(store: Store, { pool, tenants }: PoolScope): Promise<TenantLoad[]> {
  const wanted = tenants === 'all' ? undefined : new Set(tenants);
  const counts = await store.poolIndex.counts(pool, wanted?.size === 1 ? tenants[0] : undefined);
  const groups = groupBy(
    counts.filter(({ tenant }) => wanted?.has(tenant) ?? true),
    (each) => JSON.stringify([each.pool, each.tenant]),
  );
  const loads = [...groups.values()].map((own): TenantLoad => {
    const of = (kind: PoolCount['kind']): number => sumOf(own, (each) => (each.kind === kind ? each.count : 0));
    const first = own[0] as PoolCount;
    return {
      pool: first.pool,
      tenant: first.tenant,
      waiting: of('offers') + of('turns'),
      running: of('leases'),
      oldestWaitMs: oldestOf(own),
      openTurns: of('turns'),
      limited: 0,
    };
  });
  const backlogged = loads.filter(({ waiting }) => waiting > 0);
  const logs = backlogged.map((load) => poolRef(store, load.tenant, load.pool));
  const records = await store.inspect(logs, ['settings'], { whileUnready: true });
  for (const [at, load] of backlogged.entries()) {
    const { maxRunning = Infinity } = (records[at]?.fields?.settings ?? {}) as { maxRunning?: number };
    load.limited = Math.max(0, load.waiting - Math.max(0, maxRunning - load.running));
  }
  return loads;
}

/** With no host or worker, nothing else has made offers of what is due, so this does first. */
export async function measureLoads(store: Store, scope: PoolScope): Promise<TenantLoad[]> {
  await actOnDue(store, store.keys.partitions, await store.indexes.now(), () => undefined);
  return readLoads(store, scope);
}
