import type { Due } from '../../store/indexes.js';
import type { Ref } from '../../store/keys.js';
import { type OfferEntry, type OfferScope, parseOffer, RANK } from '../../store/offers.js';
import type { Permit } from '../../store/permits.js';
import type { ClaimTerms, Grant, RequestOf, Taken } from '../../store/transitions.js';
import { hasCode } from '../../util/errors.js';
import type { Writer } from '../log/log.js';
import { describeFailure } from '../telemetry.js';
import type { Backlog, Choice } from './backlog.js';
import { returnPermits, takePermit } from './permits.js';
import { poolRef } from './settings.js';

export interface AttemptLimits {
  maxAttempts: number;
  maxCrashes: number;
}

/** Whoever wants sessions. */
export interface Claimant {
  readonly host: string;
  readonly terms: AttemptLimits & { ttlMs: number };
  /** How many more it can take now. */
  room(): number;
  /** The other servers of its host that serve this tenant. */
  siblings?(tenant: string): RequestOf<'claim'>['siblings'];
  /** `sentAt` is when the claim left, by the monotonic clock. */
  take(ref: Ref, grant: Grant, sentAt: number): void;
}

/** `gone` means that other hosts were first, `skipped` that this one cannot take the offer, and `limited` that the tenant is at its `maxRunning`. */
export type ClaimResult = 'granted' | 'gone' | 'skipped' | 'limited' | 'failed';

const MOST_TRIES = 4;

/** With the growing pauses between them, the default number of throws takes over ten minutes. */
export function attemptLimits(maxAttempts: number | undefined): AttemptLimits {
  return { maxAttempts: maxAttempts ?? 35, maxCrashes: maxAttempts ?? 5 };
}

/** What lua/lib/take.lua is told of whoever takes a session. */
function termsOf({ store }: Writer, { pool, agent }: OfferScope, { host, terms }: Claimant): ClaimTerms {
  return { host, pool, agent, availableMs: store.availability.forMs, ...terms };
}

/** Gives the claimant sessions that the backlog did not choose, and counts them against their tenants' shares. */
function giveUnchosen({ store }: Writer, backlog: Backlog, claimant: Claimant, taken: Taken[], sentAt: number): void {
  for (const { sid, grant } of taken) {
    const ref = store.keys.fromSid(sid);
    backlog.charge(backlog.tenant(ref.tenant));
    claimant.take(ref, grant, sentAt);
  }
}

/** Claims one offer of a queue, and brings the backlog up to date with what it learns. */
export async function claimFrom(
  runtime: Writer,
  scope: OfferScope,
  backlog: Backlog,
  { queue, notAfter, more }: Choice,
  claimant: Claimant,
  audit: boolean,
): Promise<ClaimResult> {
  const { store, telemetry } = runtime;
  const { tenant, partition } = queue;
  const limit = (): Ref => poolRef(store, tenant.name, scope.pool ?? '');
  let offer: OfferEntry = queue.first;
  let others: OfferEntry[] = [];
  let permit: Permit | undefined;
  // Work that was under way may still have its permit.
  let needsPermit = tenant.settings?.maxRunning !== undefined && offer.rank > RANK.underWay;
  let version = backlog.version;
  try {
    for (let tries = 1; ; tries++) {
      if (needsPermit) {
        permit = await takePermit(store, limit(), partition, audit);
        if (!permit) return 'limited';
      }
      const ref = store.keys.fromSid(offer.sid);
      const sentAt = performance.now();
      version = backlog.version;
      const request = {
        entry: offer.entry,
        others: others.map(({ entry }) => entry),
        siblings: offer.host === undefined ? undefined : claimant.siblings?.(tenant.name),
        permit,
        more: more || undefined,
        ...termsOf(runtime, scope, claimant),
      };
      const answer = await store
        .run('claim', ref, request, { urgent: true, sids: others.map(({ sid }) => sid) })
        .catch((error: unknown) => {
          telemetry.log('warn', ref, 'could not claim an offer', describeFailure(error));
          if (hasCode(error, 'READ_ONLY', 'OUTCOME_UNKNOWN')) throw error;
          // A session that cannot be opened must not hold up those behind it.
          return store.indexes.offersAfter(partition, offer).then((next) => ({ next, failed: true }));
        });
      const next = answer.next.map(parseOffer);
      if ('failed' in answer) {
        backlog.advance(queue, next[0], version);
        return 'skipped';
      }
      backlog.configure(tenant, answer.settings);
      offer = parseOffer(answer.entry);
      if (answer.grant) {
        permit = undefined;
        backlog.advance(queue, next[0], version);
        claimant.take(store.keys.fromSid(offer.sid), answer.grant, sentAt);
        giveUnchosen(runtime, backlog, claimant, answer.more ?? [], sentAt);
        return 'granted';
      }
      needsPermit = answer.limited === true;
      if (answer.gone && next[0]) tenant.reached = next[0].since;
      const [other, ...later] = needsPermit ? [offer] : next.filter(({ since }) => since <= notAfter);
      if (!other || tries === MOST_TRIES) {
        if (needsPermit) return 'limited';
        backlog.advance(queue, next[0], version);
        return answer.gone ? 'gone' : 'skipped';
      }
      [offer, others] = [other, later];
    }
  } catch {
    // The next poll finds the queue again.
    backlog.advance(queue, undefined, Infinity);
    return 'failed';
  } finally {
    if (permit) await returnPermits(store, limit(), partition, permit).catch(() => undefined);
  }
}

/** Takes sessions of one partition whose leases have expired. What it does not take becomes an offer. */
export async function takeOver(
  runtime: Writer,
  scope: OfferScope,
  backlog: Backlog,
  expired: Due[],
  claimant: Claimant,
): Promise<void> {
  const request = { entries: expired.map(({ entry }) => entry), ...termsOf(runtime, scope, claimant) };
  const sids = expired.map(({ ref }) => ref.sid);
  const sentAt = performance.now();
  const { taken } = await runtime.store.run('take-over', (expired[0] as Due).ref, request, { urgent: true, sids });
  giveUnchosen(runtime, backlog, claimant, taken, sentAt);
}
