import { BatonError, causesOf, hasCode, messageOf } from '../../util/errors.js';
import { archiveFailedSince } from '../log/cursor.js';
import type { Log } from '../log/log.js';

/** Whether Redis or the archive is the cause of an error, however it was wrapped. That never counts against a session. */
export function isOutage(error: unknown): boolean {
  return causesOf(error).some((cause: unknown) => {
    if (!(cause instanceof BatonError) || cause.reason === 'script_failed') return false;
    if (cause.reason === 'restore_needed' || cause.reason === 'rolled_back') return true;
    return hasCode(cause, 'STORE_FULL', 'UNAVAILABLE', 'OUTCOME_UNKNOWN', 'SESSION_LOCKED');
  });
}

/** Gives an error as an outage if the archive has failed a read of this log since `began`. A handler may drop the cause. */
export function withArchiveOutage(log: Log, error: unknown, began: number): unknown {
  if (isOutage(error) || !archiveFailedSince(log, began)) return error;
  return new BatonError('UNAVAILABLE', messageOf(error), { reason: 'archive_unreachable', cause: error });
}
