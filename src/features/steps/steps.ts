import { createHash } from 'node:crypto';
import { z } from 'zod';
import { readField } from '../../core/log/info.js';
import type { Log } from '../../core/log/log.js';
import { readRecord } from '../../core/log/read.js';
import { callable } from '../../core/options.js';
import type { Tenure } from '../../core/ownership/tenure.js';
import { failureText } from '../../model/batch.js';
import type { SessionEvent } from '../../model/events.js';
import { fieldIs } from '../../model/fields.js';
import { validateName } from '../../model/names.js';
import { BatonError, tooLarge } from '../../util/errors.js';
import { copyJson, leastJsonBytes, sortedJson } from '../../util/json.js';
import { invalid, validate } from '../../util/validate.js';
import { type WorkContext, workSignal, writeUnlessCancelled } from '../supervision/runs.js';

/** How `lease.step` treats a step that was cut off. */
export interface StepOptions {
  /** Run it again if an earlier owner began it and never finished. Only for work that is safe to repeat. */
  repeatable?: boolean;
}

/** The function of a run, a step or a recorded call. */
export type WorkFunction<Result> = (context: WorkContext) => Result | Promise<Result>;

/** Begins the key of a model's response. A rewind leaves these, since the first recording wins. */
export const RECORDING = 'baton.model:';
/** Fields of a request that do not change what the model says. */
const TRANSPORT_FIELDS = ['stream', 'stream_options', 'metadata', 'user', 'signal'];

/** A request is only hashed, so this is above what providers take, and not the limit of a batch. */
const MAX_REQUEST_BYTES = 64 * 1024 * 1024;

const schema = z.strictObject({ repeatable: z.boolean().default(false) });
const underWay = new WeakMap<Tenure, Map<string, Promise<unknown>>>();

/** A step's latest event, and the record's mark of it. */
async function readStep(log: Log, key: string): Promise<{ last?: SessionEvent; mark: number }> {
  const mark = await readField(log, `step:${key}`);
  if (mark === 0) return { mark };
  const last = (await readRecord(log, mark))?.event;
  // A failover between the two reads may have given the seq to another record.
  if (last?.key !== key && mark !== (await readField(log, `step:${key}`))) return readStep(log, key);
  return { last, mark };
}

async function runStep<Result>(
  tenure: Tenure,
  key: string,
  work: WorkFunction<Result>,
  repeatable: boolean,
): Promise<Result> {
  await tenure.settled();
  const { last, mark } = await readStep(tenure, key);
  tenure.signal.throwIfAborted();
  if (last?.type === 'baton.step_finished') return last.result as Result;
  if (last?.type === 'baton.step_started' && !repeatable) {
    const message = `Step ${JSON.stringify(key)} began and never finished, so it may have had its effect. Find out, and pass { repeatable: true } to run it again.`;
    throw new BatonError('STEP_INTERRUPTED', message, { session: tenure.ref.id });
  }

  // Storing the start is also the check of the lease, of the budget, and of others who write under its token.
  const started = await writeUnlessCancelled(
    tenure,
    { type: 'baton.step_started', key },
    {
      expect: [fieldIs(`step:${key}`, mark)],
      starts: true,
    },
  );
  if (!started) return runStep(tenure, key, work, repeatable);

  const signal = workSignal(tenure);
  const abortedBefore = signal.aborted;
  let result: Result;
  try {
    signal.throwIfAborted();
    result = await work({ signal, fence: tenure.fence });
  } catch (error) {
    // Work that was aborted midway may have had its effect, so it stays interrupted, as it does if this write fails.
    if (abortedBefore || !signal.aborted) {
      const failed = { type: 'baton.step_failed', key, error: failureText(error, tenure.runtime.rules) };
      await (async () => tenure.write([failed]))().catch(() => undefined);
    }
    throw error;
  }
  const stored = result === undefined ? undefined : copyJson(result, 'result');
  await tenure.write([{ type: 'baton.step_finished', key, result: stored }]);
  return result;
}

/** Calls with one key that overlap share one run. */
function once<Result>(tenure: Tenure, key: string, work: WorkFunction<Result>, repeatable: boolean): Promise<Result> {
  validate(callable(), work, 'fn');
  const steps = underWay.get(tenure) ?? new Map<string, Promise<unknown>>();
  underWay.set(tenure, steps);
  const step = steps.get(key) ?? runStep(tenure, key, work, repeatable).finally(() => steps.delete(key));
  steps.set(key, step);
  return step as Promise<Result>;
}

export async function step<Result>(
  tenure: Tenure,
  key: string,
  work: WorkFunction<Result>,
  options: StepOptions,
): Promise<Result> {
  if (validateName(key, 'key').startsWith('baton.')) throw invalid('key', 'keys that begin with "baton." are reserved');
  return once(tenure, key, work, validate(schema, options, 'options').repeatable);
}

/** The SHA-256 of the request with its keys sorted. */
function recordingKey(request: object): string {
  const relevant = Object.fromEntries(
    Object.entries(validate(z.looseObject({}), request, 'request')).filter(
      ([field]) => !TRANSPORT_FIELDS.includes(field),
    ),
  );
  const copy = copyJson(relevant, 'request');
  const bytes = leastJsonBytes(copy);
  if (bytes > MAX_REQUEST_BYTES)
    throw tooLarge('The size of a request in bytes', bytes, MAX_REQUEST_BYTES, 'Put a hash in place of what is large.');
  return RECORDING + createHash('sha256').update(sortedJson(copy)).digest('hex');
}

export async function recordResponse<Response>(
  tenure: Tenure,
  request: object,
  call: WorkFunction<Response>,
): Promise<Response> {
  return once(tenure, recordingKey(request), call, true);
}

export async function replayResponse(log: Log, request: object): Promise<unknown> {
  const { last } = await readStep(log, recordingKey(request));
  return last?.type === 'baton.step_finished' ? (last.result ?? null) : null;
}
