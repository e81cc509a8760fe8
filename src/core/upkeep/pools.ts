import type { Store } from '../../store/store.js';
import { groupBy } from '../../util/concurrent.js';
import type { Announcement } from '../ownership/presence.js';
import type { PoolSettings } from '../pools/settings.js';
import { measureLoads, type PoolStats, readLoads, sumOf, type TenantLoad, totalOf } from '../pools/stats.js';

/** A pool as an operator sees it. */
export interface PoolOverview extends PoolStats {
  pool: string;
  /** How many of those waiting are beyond their tenant's `maxRunning`. */
  limited: number;
  /** How many of those waiting no live host would take. */
  unserved: number;
  /** A gateway stands for the programs that have claimed through it in the last half minute. */
  hosts: string[];
  /** Of each tenant that has any. */
  settings: ({ tenant: string } & PoolSettings)[];
}

type Role = NonNullable<Announcement['claiming']>[number] & { host: string };

/** A time that has passed by this much has no host or worker to act on it. */
const OVERDUE_MS = 1_000;

export async function liveRoles(store: Store): Promise<Role[]> {
  return (await store.namespace.announcements()).flatMap((entry) => {
    const { host, serving, claiming = [] } = JSON.parse(entry) as Announcement;
    return [...serving, ...claiming].map((role) => ({ ...role, host }));
  });
}

const covers = (tenants: string[] | 'all', tenant: string): boolean => tenants === 'all' || tenants.includes(tenant);

type Work = Pick<TenantLoad, 'pool' | 'tenant' | 'waiting' | 'openTurns'>;

function unservedOf({ pool, tenant, waiting, openTurns }: Work, roles: Role[]): number {
  const able = roles.filter((role) => role.pool === pool && covers(role.tenants, tenant));
  if (able.length === 0) return waiting;
  return able.some(({ agent }) => agent) ? 0 : openTurns;
}

async function storedSettings(
  store: Store,
  tenants: string[] | 'all',
): Promise<({ pool: string } & PoolOverview['settings'][number])[]> {
  const refs = [];
  for await (const ref of store.indexes.pools()) if (covers(tenants, ref.tenant)) refs.push(ref);
  const records = await store.inspect(refs, ['settings']);
  return refs
    .map(({ id, tenant }, at) => ({ pool: id, tenant, weight: 1, ...records[at]?.fields?.settings }))
    .sort((a, b) => (a.tenant < b.tenant ? -1 : 1));
}

/** The pools in which these tenants have work, hosts or settings, by name. */
export async function listPools(store: Store, tenants: string[] | 'all'): Promise<PoolOverview[]> {
  const [loads, roles, settings] = await Promise.all([
    measureLoads(store, { tenants }),
    liveRoles(store),
    storedSettings(store, tenants),
  ]);
  const serving = roles.filter((role) => tenants === 'all' || tenants.some((tenant) => covers(role.tenants, tenant)));
  const byPool = <Item extends { pool?: string }>(items: Item[]): ((pool: string) => Item[]) => {
    const groups = groupBy(items, ({ pool }) => pool);
    return (pool) => groups.get(pool) ?? [];
  };
  const [loadsOf, rolesOf, settingsOf] = [byPool(loads), byPool(serving), byPool(settings)];
  const names = new Set([...loads, ...serving, ...settings].flatMap(({ pool }) => pool ?? []));
  return [...names].sort().map((pool) => ({
    pool,
    ...totalOf(loadsOf(pool)),
    limited: sumOf(loadsOf(pool), ({ limited }) => limited),
    unserved: sumOf(loadsOf(pool), (load) => unservedOf(load, rolesOf(pool))),
    hosts: [...new Set(rolesOf(pool).map(({ host }) => host))].sort(),
    settings: settingsOf(pool).map(({ pool: _, ...rest }) => rest),
  }));
}

/** The first page of the sessions whose time has passed with nobody to make an offer of them. */
async function overdueWork(store: Store): Promise<Work[]> {
  const now = await store.indexes.now();
  for await (const page of store.indexes.due({ index: 'times' }, now - OVERDUE_MS)) {
    const refs = [...new Map(page.map(({ ref }) => [ref.sid, ref])).values()];
    const records = await store.inspect(refs, ['pool', 'timers', 'turnId', 'leaseUntil'], { whileUnready: true });
    return refs.flatMap(({ tenant }, at) => {
      const { pool: own, timers, turnId = 0, leaseUntil = 0 } = records[at]?.fields ?? {};
      const pool = (turnId === 0 ? timers?.find((timer) => timer.at <= now)?.pool : undefined) ?? own;
      return pool === undefined || leaseUntil > now ? [] : { pool, tenant, waiting: 1, openTurns: Math.sign(turnId) };
    });
  }
  return [];
}

/** The work of any tenant that no live host would take. It writes no session, so it suits a Redis that is not checked. */
export async function findUnserved(store: Store): Promise<{ pool: string; sessions: number; tenants: string[] }[]> {
  const [loads, overdue, roles] = await Promise.all([
    readLoads(store, { tenants: 'all' }),
    overdueWork(store),
    liveRoles(store),
  ]);
  const unserved = [...loads, ...overdue]
    .map((work) => ({ ...work, sessions: unservedOf(work, roles) }))
    .filter(({ sessions }) => sessions > 0);
  return [...groupBy(unserved, ({ pool }) => pool)]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([pool, all]) => ({
      pool,
      sessions: sumOf(all, ({ sessions }) => sessions),
      tenants: [...new Set(all.map(({ tenant }) => tenant))].sort(),
    }));
}
