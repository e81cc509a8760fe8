import { z } from 'zod';
import { callable } from '../../core/options.js';
import type { Tenure } from '../../core/ownership/tenure.js';
import { BatonError } from '../../util/errors.js';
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
    since = Math.min(since, (await tenure.write([{ type: 'in_flight_start', context }])).lastSeq);
    let result: Result;
    try {
      check();
      abort.signal.throwIfAborted();
      result = await work({ signal: abort.signal, fence: tenure.fence });
      abort.signal.throwIfAborted();
    } catch (error) {
      if (abort.signal.reason !== cancelled) {
        // If this cannot be written, the next owner closes the run.
        await (async () => tenure.write([{ type: 'in_flight_end', reason: 'error' }]))().catch(() => undefined);
        throw error;
      }
      // Left unacknowledged, the input would be offered again and the cancelled turn repeated.
      tenure.inHand = undefined;
      await tenure.write([{ type: 'in_flight_end', reason: 'cancelled' }], { ack: input });
      throw cancelled;
    }
    await tenure.write([{ type: 'in_flight_end', reason: 'clean' }]);
    return result;
  } finally {
    running.delete(tenure);
    tenure.listeners.delete(check);
    tenure.signal.removeEventListener('abort', check);
  }
}
