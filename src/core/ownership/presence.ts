import { randomUUID } from 'node:crypto';
import type { OfferScope } from '../../store/offers.js';
import type { Holder } from './holder.js';

const BEAT_MS = 2_000;
const MISSED_BEATS = 3;

/** What a host has done since it connected. */
export interface HostTotals {
  appends: number;
  handoffs: number;
  takeovers: number;
}

/** What a host says of itself. */
export interface Announcement {
  host: string;
  serving: (OfferScope & { concurrency: number })[];
  /** What it has lately claimed for other programs. The first release does not say. */
  claiming?: OfferScope[];
  totals: [tenant: string, totals: HostTotals][];
}

/** Tells Redis that this host is alive, from when it first serves or holds a session. */
export class Presence {
  /** Unique to each `connect`, unlike the host's name. */
  readonly client: string = randomUUID();
  readonly #runtime: Holder;
  readonly #totals = new Map<string, HostTotals>();
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(runtime: Holder) {
    this.#runtime = runtime;
  }

  totalsOf(tenant: string): HostTotals {
    const known = this.#totals.get(tenant);
    if (known) return known;
    const totals = { appends: 0, handoffs: 0, takeovers: 0 };
    this.#totals.set(tenant, totals);
    this.start();
    return totals;
  }

  start(): void {
    if (!this.#timer) this.beat();
  }

  beat(): void {
    if (this.#closed) return;
    this.#timer ??= setInterval(() => this.beat(), BEAT_MS).unref();
    void this.#announce(BEAT_MS * MISSED_BEATS);
  }

  async close(): Promise<void> {
    this.#closed = true;
    clearInterval(this.#timer);
    // The entry expires anyway, so a Redis that is down is not waited for.
    if (this.#timer)
      await Promise.race([this.#announce(0), new Promise((resolve) => setTimeout(resolve, 200).unref())]);
  }

  async #announce(forMs: number): Promise<void> {
    const { host, servers, finders, store } = this.#runtime;
    const entry: Announcement = {
      host,
      serving: [...servers].map((server) => server.role),
      claiming: finders.scopes,
      totals: [...this.#totals],
    };
    await store.namespace.announce(this.client, JSON.stringify(entry), forMs).catch(() => undefined);
  }
}
