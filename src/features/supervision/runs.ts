import { z } from 'zod';
import { readField } from '../../core/log/info.js';
import type { Appended } from '../../core/log/write.js';
import { callable } from '../../core/options.js';
import type { Conditions, Tenure } from '../../core/ownership/tenure.js';
import type { SessionEvent } from '../../model/events.js';
import { fieldIs } from '../../model/fields.js';
import { BatonError, ignoring } from '../../util/errors.js';
import { validate } from '../../util/validate.js';

/** What to keep with the start of a run. */
export interface RunOptions {
  /** What the run is for, in 1 to 500 characters. The next owner reads it if the run is cut off. */
  context?: string;
}

/** What a run or a step is given. */
export interface WorkContext {
  /** Aborts when the lease is lost, and in a run when the session is cancelled. */
  signal: AbortSignal;
  /** The lease's fence, for systems outside Baton to refuse a stale owner by. */
  fence: number;
}

const schema = z.strictObject({ context: z.string().min(1).max(500).default('run') });
const running = new WeakMap<Tenure, AbortSignal>();

/** The signal of the lease's active run, or of the lease. */
export function workSignal(tenure: Tenure): AbortSignal {
  return running.get(tenure) ?? tenure.signal;
}

/**
 * Writes only if Redis has no cancellation that this host has yet to hear of. Otherwise it hears of it, which aborts
 * the run that it concerns, and resolves undefined, as it does when another condition fails.
 */
export async function writeUnlessCancelled(
  tenure: Tenure,
  event: SessionEvent,
  { expect = [], starts }: Pick<Conditions, 'expect' | 'starts'> = {},
): Promise<Appended | undefined> {
  const conditions = running.has(tenure) ? [...expect, fieldIs('cancelSeq', tenure.cancelSeq)] : expect;
  const stored = await tenure.write([event], { expect: conditions, starts }).catch(ignoring('INVALID_TRANSITION'));
  if (!stored) tenure.heard({ cancelSeq: await readField(tenure, 'cancelSeq') });
  return stored;
}

export async function run<Result>(
  tenure: Tenure,
  work: (context: WorkContext) => Result | Promise<Result>,
  options: RunOptions,
): Promise<Result> {
  const { context } = validate(schema, options, 'options');
  validate(callable(), work, 'fn');
  const session = tenure.ref.id;
  if (running.has(tenure)) {
    throw new BatonError(
      'INVALID_TRANSITION',
      `Session ${JSON.stringify(session)} already has an active run. Let it end first.`,
      { session, reason: 'active_run' },
    );
  }
  const abort = new AbortController();
  const cancelled = new BatonError(
    'CANCELLED',
    `Session ${JSON.stringify(session)} was cancelled, so its run was aborted.`,
    { session },
  );
  const input = tenure.inHand;
  // A cancellation counts if it came after the input that this run answers, or else after the run began.
  let since = input ?? Infinity;
  const check = (): void => {
    if (tenure.signal.aborted) abort.abort(tenure.signal.reason);
    else if (tenure.cancelSeq > since) abort.abort(cancelled);
  };
  running.set(tenure, abort.signal);
  tenure.listeners.add(check);
  tenure.signal.addEventListener('abort', check);
  tenure.watch();
  try {
    let ending = false;
    let start: Appended | undefined;
    while (!start) start = await writeUnlessCancelled(tenure, { type: 'in_flight_start', context });
    since = Math.min(since, start.lastSeq);
    try {
      check();
      abort.signal.throwIfAborted();
      const result = await work({ signal: abort.signal, fence: tenure.fence });
      ending = true;
      do abort.signal.throwIfAborted();
      while (!(await writeUnlessCancelled(tenure, { type: 'in_flight_end', reason: 'clean' })));
      return result;
    } catch (error) {
      if (abort.signal.reason !== cancelled) {
        // If this cannot be written, the next owner closes the run.
        if (!ending)
          await (async () => tenure.write([{ type: 'in_flight_end', reason: 'error' }]))().catch(() => undefined);
        throw error;
      }
      // Left unacknowledged, the input would be offered again and the cancelled run repeated.
      tenure.inHand = undefined;
      await tenure.write([{ type: 'in_flight_end', reason: 'cancelled' }], { ack: input });
      throw cancelled;
    }
  } finally {
    running.delete(tenure);
    tenure.listeners.delete(check);
    tenure.signal.removeEventListener('abort', check);
  }
}
