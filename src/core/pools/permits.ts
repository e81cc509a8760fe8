import type { Partition, Ref } from '../../store/keys.js';
import type { Permit, PermitCounts } from '../../store/permits.js';
import type { Store } from '../../store/store.js';

// A limit is over all partitions, and a claim sees one. So a claim brings a permit: see lua/permits.lua.

function settle(store: Store, pool: Ref, partition: Partition, counts?: PermitCounts): Promise<PermitCounts[]> {
  return store.permits.settle(partition, [{ pool, counts }]);
}

/** Has these partitions give back what no lease has, and so voids the permits that are on their way to them. */
export async function settleAll(store: Store, pool: Ref, holding: PermitCounts[]): Promise<PermitCounts[]> {
  const reports = holding.map((counts) =>
    settle(store, pool, store.keys.partitions[counts.partition] as Partition, counts),
  );
  return (await Promise.all(reports)).flat();
}

/** Resolves undefined when the tenant is at its limit. With `audit`, that is checked in every partition that has permits. */
export async function takePermit(
  store: Store,
  pool: Ref,
  { number: wants }: Partition,
  audit: boolean,
): Promise<Permit | undefined> {
  const answer = await store.permits.exchange(pool, { reports: [], wants, audit });
  if (!answer.audit) return answer.permit;
  // A host may have died between taking a permit and using it, or nobody was there to hear that a lease had ended.
  const reports = await settleAll(store, pool, answer.audit);
  return (await store.permits.exchange(pool, { reports, wants })).permit;
}

/** Gives back a partition's permits that no lease has, `unused` among them. Resolves whether anyone waits for one. */
export async function returnPermits(store: Store, pool: Ref, partition: Partition, unused?: Permit): Promise<boolean> {
  const reports = await settle(store, pool, partition, unused);
  return (await store.permits.exchange(pool, { reports })).wanted === true;
}
