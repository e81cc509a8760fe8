import { BatonError, type ErrorCode } from '../../index.js';

export function failedWith(error: unknown, code: ErrorCode): error is BatonError {
  return error instanceof BatonError && error.code === code;
}

/** Resolves undefined if the session does not exist. */
export function ifFound<Value>(promise: Promise<Value>): Promise<Value | undefined> {
  return promise.catch((error: unknown) => {
    if (!failedWith(error, 'NOT_FOUND')) throw error;
    return undefined;
  });
}

export function badInput(path: string, problem: string): BatonError {
  return new BatonError('INVALID_INPUT', `${path}: ${problem}`, { path });
}
