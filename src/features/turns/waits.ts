import { z } from 'zod';
import { delaySchema, dueTimeSchema, signalSchema } from '../../core/options.js';
import { isOutage } from '../../core/ownership/outage.js';
import { copyStorable } from '../../model/batch.js';
import type { NewEvent, SessionEvent } from '../../model/events.js';
import { nameSchema, truncate } from '../../model/names.js';
import type { OwnEvent } from '../../model/own-events.js';
import type { Report } from '../../model/report.js';
import { tooLarge } from '../../util/errors.js';
import { requireJsonWithin } from '../../util/json.js';
import { defined } from '../../util/objects.js';
import { validate } from '../../util/validate.js';
import type { HandoffOptions } from '../delegation/recipients.js';
import { handOff } from '../delegation/recipients.js';
import type { SpawnOptions } from '../delegation/spawn.js';
import { askSchema } from '../supervision/questions.js';
import { checkKey, errorOf, turnErrorOf } from './failures.js';
import type { Call } from './journal.js';
import { resultOf } from './results.js';
import type { Run, Wait } from './run.js';
import { unsettled } from './run.js';

/** A question that a turn puts to a person. */
export interface TurnQuestion<Choice extends string = string> {
  prompt: string;
  /** When given, the only answers that are accepted. */
  choices?: readonly Choice[];
  /** By choice, the fields that its answer may add. With `{ deny: ['reason'] }`, `{ choice: 'deny', reason }` is accepted too. */
  fields?: { [Each in Choice]?: readonly string[] };
  /** The id of the model's call that it would allow, which then reads as waiting. */
  call?: string;
  /** Any JSON, for whoever shows the question. */
  data?: unknown;
  /** After this long without an answer it closes. */
  timeoutMs?: number;
  /** Gives the question up, as when it has lost a race. It resolves undefined, and closes when the turn next waits. */
  signal?: AbortSignal;
}

/** The input that `turn.waitFor` is to take. */
export interface WaitForOptions<Event extends NewEvent = SessionEvent> {
  type: Event['type'];
  /** Fields that it must have, with these values. */
  match?: Partial<Event>;
  timeoutMs?: number;
  /** Gives the wait up, as when it has lost a race. It resolves undefined, and the input gets a turn of its own. */
  signal?: AbortSignal;
}

/** The sub-session that `turn.delegate` is to make. */
export type DelegateOptions = Omit<SpawnOptions, 'name' | 'idempotencyKey'>;

const MAX_OPEN_WAITS = 1_000;
const MAX_WAIT_BYTES = 64 * 1024;
const NAME_CHARACTERS = 40;

const questionSchema = askSchema
  .omit({ id: true, idempotencyKey: true })
  .extend({
    fields: z.record(z.string(), z.array(z.string())).optional(),
    call: z.string().min(1).optional(),
    signal: signalSchema,
  })
  .refine(({ choices = [], fields = {} }) => Object.keys(fields).every((choice) => choices.includes(choice)), {
    path: ['fields'],
    error: 'names a choice that the question does not have',
  });
const waitForSchema = z.strictObject({
  type: z.string().min(1),
  match: z.looseObject({}).default({}),
  timeoutMs: delaySchema.optional(),
  signal: signalSchema,
});
const sleepSchema = z.union([delaySchema, z.date()], 'expected a number of ms, or a Date');

/** Resolves the call in its order if its wait has ended, and otherwise suspends the turn. Undefined once it is given up. */
async function ending(run: Run, wait: Wait, signal?: AbortSignal): Promise<Call | undefined> {
  const { opening } = wait;
  const { key = '', digest } = opening;
  if (!run.use(key, opening.type === 'baton.asked' ? 'ask' : opening.kind, digest)) return unsettled();
  const call = run.turn.journal.calls.get(key);
  if (call?.ending) {
    await run.inOrder(call);
    return signal?.aborted ? undefined : call;
  }
  requireJsonWithin(opening, MAX_WAIT_BYTES, `the wait ${JSON.stringify(key)}`, 'Put less in it.');
  if (run.waits.size >= MAX_OPEN_WAITS) {
    throw tooLarge(
      'The number of waits that are open at once',
      run.waits.size + 1,
      MAX_OPEN_WAITS,
      'Wait for some first.',
    );
  }
  return run.wait(wait, signal);
}

function opened(
  run: Run,
  key: string,
  fields: Omit<OwnEvent<'baton.wait_opened'>, 'type' | 'turn' | 'key'>,
): Wait['opening'] {
  return { type: 'baton.wait_opened', turn: run.turn.id, key: checkKey(key), ...fields };
}

export async function askUnder(run: Run, key: string, given: TurnQuestion | string): Promise<unknown> {
  const { timeoutMs, signal, call, ...fields } = validate(
    questionSchema,
    typeof given === 'string' ? { prompt: given } : given,
    'question',
  );
  const question = copyStorable(fields, 'question', run.tenure.runtime.rules);
  const digest = run.digest(question);
  const id = run.hash('question', key, digest);
  const opening = { type: 'baton.asked', id, ...question, timeoutMs, turn: run.turn.id, key, digest, call } as const;
  return resultOf((await ending(run, { opening }, signal))?.ending);
}

export async function sleepUntil(run: Run, key: string, given: number | Date): Promise<void> {
  const when = validate(sleepSchema, given, 'duration');
  const time =
    typeof when === 'number' ? { timeoutMs: Math.ceil(when) } : { at: validate(dueTimeSchema, when, 'time') };
  await ending(run, { opening: opened(run, key, { kind: 'sleep', ...time }) });
}

export async function waitForInput(run: Run, key: string, options: unknown): Promise<SessionEvent | undefined> {
  const { type, match: fields, timeoutMs, signal } = validate(waitForSchema, options, 'options');
  const match = { ...defined(copyStorable(fields, 'options.match', run.tenure.runtime.rules)), type };
  const opening = opened(run, key, {
    kind: 'input',
    match,
    digest: run.digest(match),
    timeoutMs: timeoutMs && Math.ceil(timeoutMs),
  });
  const call = await ending(run, { opening }, signal);
  if (!call) return undefined;
  const receipt = passInput(run, key);
  if (receipt && !call.received) run.writer.writeSoon([receipt]);
  return structuredClone(run.turn.taken.get(key)?.event);
}

/** Adds the input that a wait took, if any, to the run's messages. Gives the event that says it was received. */
export function passInput(run: Run, key: string): SessionEvent | undefined {
  const record = run.turn.taken.get(key);
  if (!record) return undefined;
  const receipt = { type: 'baton.input_received', turn: run.turn.id, key, input: record.seq };
  run.passed.push(record, { ...record, from: undefined, event: receipt });
  return receipt;
}

export async function delegate(run: Run, key: string, options: DelegateOptions): Promise<Report> {
  const name = `${truncate(checkKey(key).replaceAll('~', '-'), NAME_CHARACTERS)}-${run.hash('child', run.turn.id, key).slice(0, 8)}`;
  const spawn = { ...validate(z.looseObject({ pool: nameSchema.optional() }), options, 'options'), name };
  const ended = await ending(run, { opening: opened(run, key, { kind: 'child', name }), spawn });
  return resultOf(ended?.ending) as Report;
}

export async function handOffTurn(run: Run, key: string, options: HandoffOptions): Promise<void> {
  const { tenure, turn, writer } = run;
  const opening = opened(run, key, { kind: 'handoff' });
  let resume = (): void => {};
  const failed = new Promise<void>((resolve) => {
    resume = resolve;
  });
  const handoff = async (): Promise<void> => {
    await writer.write([opening]);
    try {
      await handOff(tenure, tenure, options, turn.id);
    } catch (error) {
      if (isOutage(error) || tenure.signal.aborted) throw error;
      await writer.write([
        {
          type: 'baton.turn_step_failed',
          turn: turn.id,
          key,
          kind: 'handoff',
          error: turnErrorOf(error, tenure.runtime.rules),
        },
      ]);
      resume();
    }
  };
  await Promise.race([ending(run, { opening, handoff }), failed]);
  const result = turn.journal.calls.get(key)?.ending;
  if (result?.type === 'baton.turn_step_failed') throw errorOf(result.error, key);
}
