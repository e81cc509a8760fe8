import { z } from 'zod';
import { nameSchema } from '../../model/names.js';
import { invalid, validate } from '../../util/validate.js';
import { Wakeup } from '../../util/wakeup.js';
import type { Log } from '../log/log.js';
import { durationSchema, seqSchema, signalSchema } from '../options.js';
import { type AttemptLimits, attemptLimits, type Claimant } from '../pools/claim.js';
import type { Holder } from './holder.js';
import { claimTermsShape, type ServeOptions } from './server.js';
import { beginTenure, Tenure } from './tenure.js';

// A lease taken on behalf of another program lives in a token, so any process can serve that program's next call.

/** For `baton.claim`. */
export interface ClaimOptions extends Pick<ServeOptions, 'pool' | 'ttlMs' | 'maxAttempts' | 'tenants'> {
  /** The host name of the program. Handoffs to that name are taken too. */
  onBehalfOf: string;
  /** The default is 0: only what is already waiting. */
  waitMs?: number;
  /** Ends the wait early. */
  signal?: AbortSignal;
}

/** A longer wait makes a look of its own only at its end, and only if no poll was answered meanwhile. */
const SHORT_WAIT_MS = 1_000;

const claimSchema = z.strictObject({
  ...claimTermsShape,
  onBehalfOf: nameSchema,
  waitMs: durationSchema.default(0),
  signal: signalSchema,
});
const tokenSchema = z.tuple([
  seqSchema,
  seqSchema,
  durationSchema.min(1),
  seqSchema,
  seqSchema,
  z.string().regex(/^[0-9a-f]{20,40}$/),
  // The first release's tokens end before this.
  seqSchema.optional(),
]);

export function tokenOf({ fence, ackedWrite, ttlMs, ownerVersion, grant, knownSeq }: Tenure): string {
  return [fence, ackedWrite, ttlMs, ownerVersion, grant.strikes, grant.incarnation, knownSeq].join('.');
}

export function tenureOf(log: Log<Holder>, token: string): Tenure {
  const parts = String(token).split('.');
  const parsed = tokenSchema.safeParse(parts.map((part, index) => (index === 5 ? part : Number(part)))).data;
  if (!parsed) throw invalid('token', 'is not the token of a lease');
  const [fence, lastWrite, ttlMs, ownerVersion, strikes, incarnation, lastSeq = 0] = parsed;
  return new Tenure(
    log,
    { reason: 'acquire', fence, lastWrite, ownerVersion, strikes, incarnation, lastSeq, cancelSeq: 0 },
    ttlMs,
  );
}

export async function renewNow(tenure: Tenure): Promise<{ cancelSeq: number }> {
  tenure.signal.throwIfAborted();
  tenure.heard(await tenure.runtime.store.renew(tenure));
  tenure.signal.throwIfAborted();
  return { cancelSeq: tenure.cancelSeq };
}

export async function claimOne(
  runtime: Holder,
  tenant: string,
  options: ClaimOptions,
  agent?: AttemptLimits,
): Promise<Tenure | undefined> {
  const {
    onBehalfOf,
    waitMs,
    signal,
    pool,
    tenants = [tenant],
    ttlMs,
    maxAttempts,
  } = validate(claimSchema, options, 'options');
  runtime.requireOpen();
  const began = performance.now();
  const wakeup = new Wakeup();
  let tenure: Tenure | undefined;
  const claimant: Claimant = {
    host: onBehalfOf,
    terms: { ttlMs, ...(agent ?? attemptLimits(maxAttempts)) },
    room: () => (tenure ? 0 : 1),
    take(ref, grant): void {
      tenure = beginTenure({ runtime, ref }, grant, ttlMs, undefined);
      wakeup.notify();
    },
  };
  await runtime.finders.use({ pool, agent: agent !== undefined, tenants }, async (finder) => {
    runtime.presence.start();
    finder.add(claimant);
    try {
      if (waitMs < SHORT_WAIT_MS) await finder.refresh(claimant);
      await wakeup.wait(began + waitMs - performance.now(), signal, runtime.closing);
      const ended = tenure || signal?.aborted || runtime.closing.aborted;
      if (!ended && finder.polledAt < began) await finder.refresh(claimant);
    } catch (error) {
      if (!tenure) throw error;
    } finally {
      await finder.remove(claimant);
    }
  });
  return tenure;
}
