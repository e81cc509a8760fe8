import { z } from 'zod';
import { delaySchema } from '../../core/options.js';
import type { ServeOptions, ServerTerms } from '../../core/ownership/server.js';
import { serveSchema } from '../../core/ownership/server.js';
import { attemptLimits } from '../../core/pools/claim.js';
import { causesOf } from '../../util/errors.js';
import { defined } from '../../util/objects.js';
import { validate } from '../../util/validate.js';
import { isFinal } from './failures.js';

/** How often something that throws is tried, and how long the pauses between are. They double, with jitter. */
export interface RetryPolicy {
  /** The first one counts. The default is 20, which with the default pauses outlasts ten minutes. */
  attempts?: number;
  /** The default is 1,000. */
  initialMs?: number;
  /** The default is 60,000. */
  maxMs?: number;
}

/** For `baton.agent`. */
export interface AgentOptions extends Omit<ServeOptions, 'maxAttempts'> {
  /** For a handler that throws, and for steps that have no policy of their own. By default 5 crashes also fail a turn. */
  retry?: RetryPolicy;
}

export type Policy = Required<RetryPolicy>;

const DEFAULT_POLICY: Policy = { attempts: 20, initialMs: 1_000, maxMs: 60_000 };
/** A pause is between this share of its full length and all of it. */
const LEAST_SHARE = 0.75;

export const retrySchema: z.ZodType<RetryPolicy> = z.strictObject({
  attempts: z.int().min(1).optional(),
  initialMs: delaySchema.optional(),
  maxMs: delaySchema.optional(),
});
const agentSchema = serveSchema.omit({ maxAttempts: true }).extend({ retry: retrySchema.default({}) });

export function policyOf(given: RetryPolicy = {}, base: Policy = DEFAULT_POLICY): Policy {
  const policy = { ...base, ...defined(given) };
  // A first pause that is asked for is not cut short by a limit that was not.
  return { ...policy, maxMs: given.maxMs ?? Math.max(policy.maxMs, policy.initialMs) };
}

export function agentTerms(options: AgentOptions): { terms: ServerTerms; policy: Policy } {
  const { retry, ...terms } = validate(agentSchema, options, 'options');
  const policy = policyOf(retry);
  return { terms: { ...terms, agent: { ...attemptLimits(retry.attempts), maxAttempts: policy.attempts } }, policy };
}

/** The pause after `failures` in a row, of which `error` is the last, or undefined when no attempt is to follow. */
export function pauseAfter(
  error: unknown,
  failures: number,
  { attempts, initialMs, maxMs }: Policy,
): number | undefined {
  if (failures >= attempts || isFinal(error)) return undefined;
  const asked = causesOf(error)
    .map(({ retryAfterMs }) => delaySchema.safeParse(retryAfterMs).data)
    .find((ms) => ms !== undefined);
  const full = Math.min(maxMs, initialMs * 2 ** Math.min(failures - 1, 60));
  return Math.ceil(asked ?? full * (LEAST_SHARE + (1 - LEAST_SHARE) * Math.random()));
}
