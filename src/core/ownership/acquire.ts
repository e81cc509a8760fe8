import { z } from 'zod';
import { actorKey } from '../../model/actor.js';
import { nameSchema } from '../../model/names.js';
import { sessionChannel } from '../../store/keys.js';
import { leaseLost } from '../../store/refusals.js';
import type { Grant } from '../../store/transitions.js';
import { hasCode } from '../../util/errors.js';
import { validate } from '../../util/validate.js';
import { Wakeup } from '../../util/wakeup.js';
import type { Log } from '../log/log.js';
import { type ActorOptions, actorShape } from '../log/write.js';
import { durationSchema, signalSchema } from '../options.js';
import type { Holder } from './holder.js';
import { beginTenure, type Tenure } from './tenure.js';

/** For `session.acquire`. */
export interface AcquireOptions extends ActorOptions {
  /** How long the lease outlives its last renewal. It renews itself. The default is 15,000. */
  ttlMs?: number;
  /** How long to wait for a session that is held or locked. The default is 0. */
  waitMs?: number;
  /** The pool that takes the session over if this host dies, and that its input wakes. */
  pool?: string;
  /** Ends the wait early. */
  signal?: AbortSignal;
  /**
   * Takes the lease on behalf of another program, such as a client of the gateway. It does not renew itself and
   * outlives this process: pass `lease.token` on, and use it with `session.lease(token)` anywhere.
   */
  onBehalfOf?: string;
}

const POLL_MS = 250;

export const ttlSchema: z.ZodDefault<z.ZodNumber> = durationSchema.min(50).default(15_000);
const acquireSchema = z.strictObject({
  ...actorShape,
  ttlMs: ttlSchema,
  waitMs: z.number().nonnegative().or(z.literal(Infinity)).default(0),
  pool: nameSchema.optional(),
  signal: signalSchema,
  onBehalfOf: nameSchema.optional(),
});

/** Asks for the lease until it is granted or the wait is over. `sentAt` is when the successful request left. */
async function requestGrant(
  { runtime, ref }: Log<Holder>,
  options: AcquireOptions,
): Promise<{ grant: Grant; ttlMs: number; sentAt: number }> {
  const { ttlMs, waitMs, pool, actor, signal, onBehalfOf, idempotencyKey } = validate(
    acquireSchema,
    options,
    'options',
  );
  const { store, telemetry, closing } = runtime;
  const host = onBehalfOf ?? runtime.host;
  const request = {
    host,
    ttlMs,
    pool,
    actor: actor && JSON.stringify(actor),
    actorKey: actor && actorKey(actor),
    trace: telemetry.traceparent(),
  };
  // A repeat must not make a second holder, even of a process with the same host name.
  const keyScope = { kind: 'lease', detail: [onBehalfOf ?? runtime.presence.client, request.actorKey] };
  const deadline = performance.now() + waitMs;
  const wakeup = new Wakeup();
  let stop: (() => void) | undefined;
  try {
    for (;;) {
      runtime.requireOpen();
      const sentAt = performance.now();
      try {
        const grant = await store.run('acquire', ref, request, { idempotencyKey, keyScope, urgent: true });
        return { grant: 'repeated' in grant ? await resume({ runtime, ref }, grant, ttlMs) : grant, ttlMs, sentAt };
      } catch (error) {
        const waiting = performance.now() < deadline && !signal?.aborted && !closing.aborted;
        if (!waiting || !hasCode(error, 'LEASE_HELD', 'SESSION_LOCKED')) throw error;
      }
      stop ??= store.subscriptions.listen(sessionChannel(ref, 'state'), wakeup.notify);
      await wakeup.wait(Math.min(POLL_MS, deadline - performance.now()), signal, closing);
    }
  } finally {
    stop?.();
  }
}

export async function acquire(log: Log<Holder>, options: AcquireOptions): Promise<Tenure> {
  const { runtime, ref } = log;
  const { grant, ttlMs, sentAt } = await runtime.telemetry.span('acquire', ref, () => requestGrant(log, options));
  if (options.onBehalfOf !== undefined) return beginTenure(log, grant, ttlMs, undefined);
  const held =
    options.idempotencyKey !== undefined &&
    [...runtime.tenures].find((each) => each.fence === grant.fence && each.ref.sid === ref.sid);
  return held || beginTenure(log, grant, ttlMs, sentAt);
}

/** An answer from a receipt may be old, so the lease is renewed before anyone relies on it. */
async function resume({ runtime, ref }: Log<Holder>, grant: Grant, ttlMs: number): Promise<Grant> {
  const answer = await runtime.store.renew({ ref, fence: grant.fence, ackedWrite: 0, ttlMs });
  if (answer.lost) throw leaseLost(ref.id, answer.lost, answer.holder);
  return { ...grant, ...answer };
}
