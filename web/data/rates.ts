import type { HostInfo } from '../../src/index.js';

export type Totals = HostInfo['totals'];
export type Measure = keyof Totals;

/** What the fleet did between two readings. */
export interface Sample extends Totals {
  from: number;
  to: number;
}

export const HISTORY_MS = 120_000;
const MEASURES: Measure[] = ['appends', 'handoffs', 'takeovers'];
/** Across a longer silence, nobody knows when the work was done. */
const MAX_GAP_MS = 15_000;

/** Turns the hosts' cumulative totals into recent activity. */
export class Rates {
  samples: Sample[] = [];
  readonly #known = new Map<string, { info: HostInfo; seenAt: number }>();
  #readAt = -Infinity;

  add(hosts: HostInfo[], now: number): void {
    const sample: Sample = { from: this.#readAt, to: now, appends: 0, handoffs: 0, takeovers: 0 };
    for (const info of hosts) {
      const before = this.#known.get(info.host)?.info.totals;
      // A host that has stopped announcing itself is listed, without totals, for as long as it holds a lease.
      if (before && info.concurrency === 0 && MEASURES.every((measure) => info.totals[measure] === 0)) {
        this.#known.set(info.host, { info: { ...info, totals: before }, seenAt: now });
        continue;
      }
      const restarted = !before || MEASURES.some((measure) => info.totals[measure] < before[measure]);
      for (const measure of MEASURES) sample[measure] += info.totals[measure] - (restarted ? 0 : before[measure]);
      this.#known.set(info.host, { info, seenAt: now });
    }
    for (const [host, { seenAt }] of this.#known) if (now - seenAt > HISTORY_MS) this.#known.delete(host);
    this.samples = this.samples.filter(({ to }) => now - to < HISTORY_MS);
    if (now - this.#readAt <= MAX_GAP_MS && now > this.#readAt) this.samples.push(sample);
    this.#readAt = now;
  }

  /** The hosts that were there a short while ago. */
  gone(): { info: HostInfo; seenAt: number }[] {
    return [...this.#known.values()].filter(({ seenAt }) => seenAt < this.#readAt);
  }
}
