import { offerChannel, offerTarget, type Ref } from '../../store/keys.js';
import type { AnswerOf, Grant } from '../../store/transitions.js';
import { Bell } from '../../util/bell.js';
import { describeFailure } from '../telemetry.js';
import type { Holder } from './holder.js';

const POLL_MS = 500;
const MAX_OFFERS_A_PARTITION = 64;

/** Which offers a host takes, and on what terms. */
export interface ClaimTerms {
  pool?: string;
  tenants: string[] | 'all';
  ttlMs: number;
  maxAttempts?: number;
  /** Set for a host that runs turns: its limits stand in place of `maxAttempts`. */
  agent?: { maxAttempts: number; maxCrashes: number };
}

/** With the growing pauses between them, the default number of throws takes over ten minutes. */
export function attemptLimits(maxAttempts: number | undefined): { maxAttempts: number; maxCrashes: number } {
  return { maxAttempts: maxAttempts ?? 35, maxCrashes: maxAttempts ?? 5 };
}

/** Whoever wants sessions. */
export interface Claimant {
  /** How many more it can take now. */
  room(): number;
  /** `sentAt` is when the claim left, by the monotonic clock. */
  take(ref: Ref, grant: Grant, sentAt: number): void;
}

/** Finds the offers to a pool and to this host, by doorbell and by a slow poll, and claims as many as there is room for. */
export class OfferFinder {
  readonly #runtime: Holder;
  readonly #terms: ClaimTerms;
  readonly #claimant: Claimant;
  readonly #host: string;
  readonly #targets: string[];
  readonly #bell = new Bell();
  readonly #claims = new Map<string, Promise<boolean>>();
  readonly #stopListening: (() => void)[];
  /** Resolves when the offers that were already waiting have been looked at. */
  readonly firstLook: Promise<unknown>;
  #stopped = false;
  /** Whether an offer may have been passed over, so that the next poll should not wait. */
  #backlog = false;

  constructor(runtime: Holder, terms: ClaimTerms, claimant: Claimant, host: string = runtime.host) {
    runtime.requireOpen();
    this.#runtime = runtime;
    this.#terms = terms;
    this.#claimant = claimant;
    this.#host = host;
    const { pool, agent } = terms;
    const ofPool = (...kinds: ('pool' | 'agent' | 'timer')[]): string[] =>
      pool === undefined ? [] : kinds.map((kind) => offerTarget(kind, pool));
    const own = offerTarget('host', host);
    this.#targets = [own, ...ofPool('pool', 'timer'), ...(agent ? ofPool('agent') : [])];
    const { doorbell, keys } = runtime.store;
    this.#stopListening = keys.partitions.flatMap((partition) =>
      [own, ...ofPool('pool')].map((target) =>
        doorbell.listen(offerChannel(partition, target), (sid) => this.#hear(sid)),
      ),
    );
    const first = this.#poll();
    this.firstLook = first;
    void this.#pollUntilStopped(first);
  }

  /** Says that the claimant has more room than before. */
  wake(): void {
    if (this.#backlog) this.#bell.ring();
  }

  /** Resolves when no claim is under way. */
  async stop(): Promise<void> {
    this.#stopped = true;
    for (const stop of this.#stopListening) stop();
    this.#bell.ring();
    await Promise.all(this.#claims.values());
  }

  #room(): number {
    return this.#stopped ? 0 : this.#claimant.room() - this.#claims.size;
  }

  #hear(sid: string | undefined): void {
    if (sid === undefined) {
      this.#bell.ring();
      return;
    }
    const ref = this.#runtime.store.keys.fromSid(sid);
    const { tenants } = this.#terms;
    if (tenants !== 'all' && !tenants.includes(ref.tenant)) return;
    if (this.#room() > 0 && !this.#claims.has(sid)) void this.#claim(ref);
    else this.#backlog = true;
  }

  async #pollUntilStopped(first: Promise<number>): Promise<void> {
    for (let poll = first; ; poll = this.#poll()) {
      const pauseMs = await poll.catch((error: unknown) => {
        if (!this.#stopped) this.#runtime.telemetry.logger?.warn(describeFailure(error), 'could not look for offers');
        return POLL_MS;
      });
      await this.#bell.wait(pauseMs);
      if (this.#stopped) return;
    }
  }

  /** Resolves how long to wait before the next. A lease that will expire is an offer that is not yet due. */
  async #poll(): Promise<number> {
    const { indexes } = this.#runtime.store;
    this.#runtime.store.probeReplicas();
    this.#backlog = this.#room() <= 0;
    if (this.#backlog) return POLL_MS;
    const limit = Math.min(MAX_OFFERS_A_PARTITION, this.#room() + 1);
    const offers = await indexes.offers(this.#targets, this.#terms.tenants, (await indexes.now()) + POLL_MS, limit);
    const now = await indexes.now();
    const due = offers.filter(({ at }) => at <= now);
    let granted = false;
    while (due.length > 0 && this.#room() > 0) {
      const some = due.splice(0, this.#room()).filter(({ ref }) => !this.#claims.has(ref.sid));
      granted = (await Promise.all(some.map(({ ref }) => this.#claim(ref)))).includes(true) || granted;
    }
    this.#backlog ||= due.length > 0;
    const next = offers.find(({ at }) => at > now)?.at ?? Infinity;
    return granted ? 0 : Math.min(POLL_MS, next + 1 - (await indexes.now()));
  }

  #claim(ref: Ref): Promise<boolean> {
    const { store, telemetry } = this.#runtime;
    const { pool, ttlMs, maxAttempts, agent } = this.#terms;
    const sentAt = performance.now();
    const claim = store
      .run(
        'claim',
        ref,
        {
          host: this.#host,
          pool,
          ttlMs,
          ...(agent ?? attemptLimits(maxAttempts)),
          agent: agent !== undefined,
          availableMs: store.availability.forMs,
        },
        { urgent: true },
      )
      .catch((error: unknown): AnswerOf<'claim'> => {
        telemetry.log('warn', ref, 'could not claim an offer', describeFailure(error));
        return {};
      })
      .then((answer) => {
        this.#claims.delete(ref.sid);
        if ('fence' in answer) this.#claimant.take(ref, answer, sentAt);
        else if (answer.later) this.#bell.ring();
        else this.wake();
        return 'fence' in answer;
      });
    this.#claims.set(ref.sid, claim);
    return claim;
  }
}
