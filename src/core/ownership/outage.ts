import { BatonError, causesOf, hasCode } from '../../util/errors.js';
/** Whether Redis or the archive is the cause of an error, however it was wrapped. That never counts against a session. */
export function isOutage(error: unknown): boolean {
  return causesOf(error).some((cause: unknown) => {
    if (!(cause instanceof BatonError) || cause.reason === 'script_failed') return false;
    if (cause.reason === 'restore_needed' || cause.reason === 'rolled_back') return true;
    return hasCode(cause, 'STORE_FULL', 'UNAVAILABLE', 'OUTCOME_UNKNOWN', 'SESSION_LOCKED');
  });
}
