import type { BatchRules } from '../../model/batch.js';
import { failureText } from '../../model/batch.js';
import { validateName } from '../../model/names.js';
import type { TurnError } from '../../model/turn-events.js';
import type { ErrorCode } from '../../util/errors.js';
import { BatonError, causesOf, hasCode } from '../../util/errors.js';
import { defined, fieldsOf, stringOf } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';

// An error may say `final: true`, so that nothing is tried again, or `retryAfterMs`, for when.

/** Mistakes in a call, which would only be made again. */
const FINAL_CODES: ErrorCode[] = ['INVALID_INPUT', 'TOO_LARGE', 'CAPACITY_EXCEEDED', 'STEP_INTERRUPTED'];
const BATON_ERROR = 'BatonError';

export function isFinal(error: unknown): boolean {
  return causesOf(error).some((cause) => cause.final === true || hasCode(cause, ...FINAL_CODES));
}

/** What the log keeps of a thrown error. */
export function turnErrorOf(error: unknown, rules: BatchRules): TurnError {
  const { name, code, status } = fieldsOf(error);
  const label = (text: unknown): string | undefined =>
    typeof text === 'string' ? failureText(text, rules) : undefined;
  return defined({
    message: failureText(error, rules),
    name: name === 'Error' ? undefined : label(name),
    code: label(code),
    status: Number.isInteger(status) ? Number(status) : undefined,
    key: causesOf(error)
      .map(({ key, final }) => (final === true ? stringOf(key) : undefined))
      .find(Boolean),
  });
}

const stepFailures = new WeakSet<object>();

/** Whether an error is the stored last failure of a step, tool, model call or handoff. A stop or a mistaken call is not. */
export function isStepFailure(error: unknown): error is Error & TurnError & { key: string } {
  return error instanceof Error && stepFailures.has(error);
}

/** A step's last failure as it is thrown, the first time and on every replay. It is final, so retries do not multiply. */
export function errorOf({ message, ...facts }: TurnError, key: string, cause?: unknown): Error {
  const error =
    facts.name === BATON_ERROR
      ? new BatonError(facts.code as ErrorCode, message, { cause })
      : new Error(message, cause === undefined ? undefined : { cause });
  stepFailures.add(error);
  return Object.assign(error, facts, { key, final: true });
}

export function interrupted(key: string, how: string): BatonError {
  const message = `Step ${JSON.stringify(key)} ${how}, so it may have had its effect. Find out, or make it { repeatable: true }.`;
  return new BatonError('STEP_INTERRUPTED', message, { key });
}

export function misuse(key: string, problem: string): BatonError {
  return new BatonError('INVALID_INPUT', `The key ${JSON.stringify(key)} ${problem}.`, { key, path: 'key' });
}

export function checkKey(key: string): string {
  if (validateName(key, 'key').startsWith('baton.')) throw invalid('key', 'keys that begin with "baton." are reserved');
  return key;
}
