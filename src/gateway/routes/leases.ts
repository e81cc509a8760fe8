import { z } from 'zod';
import type { Lease } from '../../index.js';
import { tenantsFor } from '../access/tenants.js';
import type { Interruption } from '../http/waits.js';
import { type Route, route, SESSION } from '../route.js';
import { actor, name, queryFlag, seq, tenants } from '../schemas.js';

export const MAX_WAIT_MS = 60_000;

export const terms = {
  host: name.describe("The caller's name: the session's `holder`, and what a handoff to a host names."),
  ttlMs: z.int().min(50).max(3_600_000).default(15_000).describe('How long the lease outlives its last renewal.'),
  waitMs: z.int().min(0).max(MAX_WAIT_MS).default(0),
};

export const claimTerms = {
  ...terms,
  pool: name.optional().describe('Without one, only handoffs to `host` are taken.'),
  tenants: tenants.optional().describe("Whose sessions. The default is the one in `Baton-Tenant`, or all the token's."),
};

export const granted = z.object({
  tenant: name.describe('With a token for several tenants, send it as the header `Baton-Tenant`.'),
  session: name,
  lease: z.string().describe('Send it as the header `Baton-Lease`.'),
  fence: seq.describe('Greater than that of every earlier lease on the session.'),
  ownerVersion: seq,
});

export function describeLease({ session, token, fence, ownerVersion }: Lease): z.output<typeof granted> {
  return { tenant: session.tenant, session: session.id, lease: token, fence, ownerVersion };
}

/** Gives a claim's answer. If its caller has left, the pool need not wait for the lease to expire. */
export async function deliver<Answer>(lease: Lease, wait: AbortSignal, answer: Answer): Promise<Answer | undefined> {
  if (!wait.aborted || wait.reason === ('closing' satisfies Interruption)) return answer;
  return void (await lease.release({ requeue: true }));
}

export const leaseRoutes: Route[] = [
  route({
    name: 'acquireLease',
    summary: 'Become the owner, waiting up to `waitMs` for a session that is held.',
    method: 'POST',
    path: `${SESSION}/lease`,
    scope: 'write',
    keyed: true,
    body: z.strictObject({
      ...terms,
      pool: name.optional().describe('The pool that takes the session over if the lease expires.'),
      actor: actor.optional(),
    }),
    status: 201,
    answer: granted,
    async handle({ session, body: { host, ...options }, idempotencyKey, wait }) {
      const signal = options.waitMs > 0 ? wait() : undefined;
      return describeLease(await session.acquire({ ...options, onBehalfOf: host, idempotencyKey, signal }));
    },
  }),
  route({
    name: 'renewLease',
    summary: 'Make the lease last for another `ttlMs`.',
    method: 'POST',
    path: `${SESSION}/lease/renew`,
    scope: 'write',
    lease: 'required',
    answer: z.object({ cancelSeq: seq.describe('The seq of the latest cancellation, or 0.') }),
    handle: ({ lease }) => (lease as Lease).renew(),
  }),
  route({
    name: 'releaseLease',
    summary: 'Free the session. It is harmless when the lease is already gone.',
    method: 'DELETE',
    path: `${SESSION}/lease`,
    scope: 'write',
    lease: 'required',
    query: { requeue: queryFlag.optional().describe("The work is unfinished: offer it to the session's pool.") },
    empty: 'The lease has ended.',
    async handle({ session, lease, query }) {
      await Promise.all([session.info(), lease?.release(query)]);
    },
  }),
  route({
    name: 'claimOffer',
    summary: 'Take one session that is offered to the pool or the host, waiting up to `waitMs` for one.',
    method: 'POST',
    path: '/v1/claims',
    scope: 'write',
    acrossTenants: true,
    body: z.strictObject({
      ...claimTerms,
      maxAttempts: z.int().min(1).optional().describe('How many crashes without progress mark a session failed.'),
    }),
    status: 201,
    answer: granted.extend({
      offer: z.object({
        reason: z.enum(['handoff', 'takeover', 'input', 'requeue']),
        fromHost: name.optional(),
        note: z.string().optional(),
      }),
    }),
    empty: 'No offer came.',
    async handle({ caller, baton, body: { host, ...options }, wait }) {
      options.tenants = tenantsFor(caller, options.tenants);
      const signal = wait();
      const claimed = await baton.claim({ ...options, onBehalfOf: host, signal });
      return claimed && deliver(claimed.lease, signal, { ...describeLease(claimed.lease), offer: claimed.offer });
    },
  }),
];
