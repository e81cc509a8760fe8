import { sessionChannel } from '../../store/keys.js';
import type { Renewed } from '../../store/transitions.js';
import type { Tenure } from './tenure.js';

/** A lease that is over by then never costs a subscription. */
const WATCH_AFTER_MS = 100;
const RETRY_MS = 100;
/** How early a timer may fire. */
const EARLY_MS = 2;

/** Renews a lease three times in its life, and gives it up by this process's own clock when that fails. */
export class Heartbeat {
  readonly tenure: Tenure;
  readonly #watchTimer: NodeJS.Timeout = setTimeout(() => this.watch(), WATCH_AFTER_MS);
  #renewTimer: NodeJS.Timeout | undefined;
  #expiryTimer: NodeJS.Timeout | undefined;
  #validUntil = 0;
  #stopWatching: (() => void) | undefined;

  constructor(tenure: Tenure, sentAt: number) {
    this.tenure = tenure;
    this.renewed(sentAt, {});
  }

  watch(): void {
    const { tenure } = this;
    if (this.#stopWatching || tenure.signal.aborted) return;
    this.#stopWatching = tenure.runtime.store.subscriptions.listen(sessionChannel(tenure.ref, 'state'), (message) => {
      // A message is only a hint. A renewal asks Redis how things stand.
      if (message !== `${tenure.fence} ${tenure.cancelSeq} ${tenure.stopSeq}`) tenure.runtime.renewals.request(this);
      tenure.changed();
    });
  }

  /** Takes the answer to a renewal that left at `sentAt`, or no answer when Redis could not be reached or the script failed. */
  renewed(sentAt: number, answer: Renewed | undefined): void {
    const { tenure } = this;
    if (answer) tenure.heard(answer);
    if (tenure.signal.aborted) return;
    const after = (time: number, action: () => void): NodeJS.Timeout =>
      setTimeout(action, Math.max(0, Math.floor(time - performance.now())));
    if (answer && sentAt + tenure.ttlMs > this.#validUntil) {
      // Counted from when the request left, so that this host gives up before Redis lets another in.
      this.#validUntil = sentAt + tenure.ttlMs;
      clearTimeout(this.#expiryTimer);
      this.#expiryTimer = after(this.#validUntil, () => tenure.lapsed());
    }
    // Renewals fall on a grid, so that those of many leases share a call.
    const grid = tenure.ttlMs / 30;
    const due = answer
      ? Math.floor((this.#validUntil - (2 * tenure.ttlMs) / 3 + EARLY_MS) / grid) * grid
      : performance.now() + Math.min(RETRY_MS, tenure.ttlMs / 10);
    clearTimeout(this.#renewTimer);
    this.#renewTimer = after(due, () => tenure.runtime.renewals.request(this));
  }

  stop(): void {
    for (const timer of [this.#watchTimer, this.#renewTimer, this.#expiryTimer]) clearTimeout(timer);
    this.#stopWatching?.();
  }
}
