import { hasCode } from '../../util/errors.js';

/** Resolves undefined if the session does not exist. While a restore is due that is not known, so it fails. */
export function ifFound<Value>(promise: Promise<Value>): Promise<Value | undefined> {
  return promise.catch((error: unknown) => {
    if (!hasCode(error, 'NOT_FOUND') || error.reason === 'restore_needed') throw error;
    return undefined;
  });
}
