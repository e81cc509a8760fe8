import { BatonError, hasCode } from '../../util/errors.js';

const MAX_CAUSES = 10;

/** Whether Redis or the archive is the cause of an error, however it was wrapped. That never counts against a session. */
export function isOutage(error: unknown, depth = 0): boolean {
  if (!(error instanceof Error) || depth > MAX_CAUSES) return false;
  if (error instanceof BatonError) {
    if (error.reason === 'script_failed') return false;
    if (error.reason === 'restore_needed' || error.reason === 'rolled_back') return true;
    if (hasCode(error, 'STORE_FULL', 'UNAVAILABLE', 'OUTCOME_UNKNOWN', 'SESSION_LOCKED')) return true;
  }
  const causes: unknown[] = error instanceof AggregateError ? error.errors : [error.cause];
  return causes.some((cause) => isOutage(cause, depth + 1));
}
