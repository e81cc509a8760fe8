import { ignoring } from '../../util/errors.js';

/** Resolves undefined if the session does not exist. */
export function ifFound<Value>(promise: Promise<Value>): Promise<Value | undefined> {
  return promise.catch(ignoring('NOT_FOUND'));
}
