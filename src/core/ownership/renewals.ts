import type { Store } from '../../store/store.js';
import { groupBy } from '../../util/concurrent.js';
import type { Heartbeat } from './heartbeat.js';

const MAX_LEASES_A_CALL = 100;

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
    const { sharded } = this.#store.topology;
    const groups = groupBy(this.#due, ({ tenure }) => sharded && tenure.ref.partition);
    this.#due.clear();
    for (const group of groups.values()) {
      for (let at = 0; at < group.length; at += MAX_LEASES_A_CALL)
        void this.#renew(group.slice(at, at + MAX_LEASES_A_CALL));
    }
  }

  async #renew(heartbeats: Heartbeat[]): Promise<void> {
    const sentAt = performance.now();
    const answers = await this.#store.renewEach(heartbeats.map(({ tenure }) => tenure)).catch(() => undefined);
    for (const [index, heartbeat] of heartbeats.entries()) {
      const answer = answers?.[index];
      heartbeat.renewed(sentAt, answer && 'refused' in answer ? undefined : answer);
    }
  }
}
