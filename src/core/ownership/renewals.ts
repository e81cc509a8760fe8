import type { Ref } from '../../store/keys.js';
import type { Store } from '../../store/store.js';
import type { Renewed } from '../../store/transitions.js';
import { groupBy } from '../../util/concurrent.js';
import type { Heartbeat } from './heartbeat.js';

const MAX_LEASES_A_CALL = 100;

interface Renewable {
  ref: Ref;
  fence: number;
  ackedWrite: number;
  ttlMs: number;
}

/** Renews leases on distinct sessions of one partition, by the connection that large appends cannot block. */
export function renewLeases(store: Store, some: Renewable[]): Promise<Renewed[]> {
  const leases = some.map(({ fence, ackedWrite, ttlMs }) => ({ fence, acked: ackedWrite, ttlMs }));
  const options = { sids: some.map(({ ref }) => ref.sid), housekeeping: true, urgent: true };
  return store.run('renew', (some[0] as Renewable).ref, { leases }, options);
}

/** Renews together all the leases that are due. */
export class Renewals {
  readonly #store: Store;
  readonly #due = new Set<Heartbeat>();

  constructor(store: Store) {
    this.#store = store;
  }

  request(heartbeat: Heartbeat): void {
    if (this.#due.size === 0) setImmediate(() => this.#flush());
    this.#due.add(heartbeat);
  }

  #flush(): void {
    // Two leases on one session, of which one is stale, go in different calls.
    const seen = new Map<string, number>();
    const groups = groupBy(this.#due, ({ tenure: { ref } }) => {
      seen.set(ref.sid, (seen.get(ref.sid) ?? 0) + 1);
      return `${ref.partition.number} ${seen.get(ref.sid)}`;
    });
    this.#due.clear();
    for (const group of groups.values()) {
      for (let at = 0; at < group.length; at += MAX_LEASES_A_CALL)
        void this.#renew(group.slice(at, at + MAX_LEASES_A_CALL));
    }
  }

  async #renew(heartbeats: Heartbeat[]): Promise<void> {
    const sentAt = performance.now();
    const answers = await renewLeases(
      this.#store,
      heartbeats.map(({ tenure }) => tenure),
    ).catch(() => undefined);
    for (const [index, heartbeat] of heartbeats.entries()) heartbeat.renewed(sentAt, answers?.[index]);
  }
}
