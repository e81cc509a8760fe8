// Every error must be one that the load or a fault explains.
import type { Call, Evidence, Report, RunFacts } from './evidence.js';
import { awaitedRestore, mayTakeBack, overlapping } from './losses.js';

const EXPECTED = new Set(
  `NOT_FOUND ALREADY_EXISTS LEASE_HELD LEASE_LOST VERSION_CONFLICT SESSION_LOCKED HANDOFF_REJECTED HANDOFF_TIMEOUT
   CAPACITY_EXCEEDED INVALID_TRANSITION UNAVAILABLE OUTCOME_UNKNOWN STEP_INTERRUPTED PLANNED SESSION_BUSY
   TURN_UNFINISHED`.split(/\s+/),
);

function isExplained(run: RunFacts, { asked, from, to }: Call, { code, reason }: NonNullable<Call['error']>) {
  if (reason === 'script_failed') return false;
  if (reason === 'restore_needed') return awaitedRestore(run, from, to);
  if (code === 'STORE_FULL') return overlapping(run.fullRedis, from, to).length > 0;
  // These name a seq that a rollback has taken.
  if (code === 'SEQ_CONFLICT') return reason === 'rolled_back' && mayTakeBack(run, asked.since ?? from, to);
  if (code === 'INVALID_INPUT') return asked.since !== undefined && mayTakeBack(run, asked.since, to);
  return EXPECTED.has(code);
}

export function checkErrors({ calls, run }: Evidence, report: Report): void {
  for (const call of calls) {
    const { kind, session, error } = call;
    if (error && !isExplained(run, call, error))
      report(error.code === 'ARCHIVE_DAMAGED' ? 5 : 4, session, `${kind} failed with ${error.code}: ${error.message}`);
  }
}
