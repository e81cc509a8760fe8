// Baton gives a session up only for a cause that is the session's own.
import { type LogRecord, type Subject, timeOf } from './evidence.js';
import { ownRecords } from './forks.js';
import { grantOf, ttlOf } from './leases.js';
import { rebuiltBetween } from './losses.js';

/** What a handler is thrown when Redis or the archive is away. */
export const OUTAGES = ['UNAVAILABLE', 'OUTCOME_UNKNOWN', 'STORE_FULL', 'READ_ONLY', 'SESSION_LOCKED'];
/** How long a host without `maxAttempts` goes on retrying a throw. */
const DEFAULT_RETRY_MS = 600_000;
const CLEARS_FAILURE = /^baton\.(acquired|retried|handoff_committed)$/;

/** The `baton.failed` that nothing has cleared. */
export function standingFailure(log: LogRecord[]): LogRecord | undefined {
  const last = log.findLast(({ event }) => event.type === 'baton.failed' || CLEARS_FAILURE.test(event.type));
  return last?.event.type === 'baton.failed' ? last : undefined;
}

export function checkFailures(subject: Subject): void {
  const { log, calls, run, report } = subject;
  const { lifecycle } = log[0].event;
  /** The leases since the last progress that died, or ended in a throw that was no outage. */
  let strikes: LogRecord[] = [];
  let lease: LogRecord | undefined;
  let held = false;

  const metOutage = ({ event }: LogRecord) =>
    calls.some(
      ({ kind, asked, error }) =>
        kind === 'serve' && asked.fence === event.fence && OUTAGES.includes(error?.code ?? ''),
    );

  function hasCause(failure: LogRecord): boolean {
    if (log.some(({ event, ts }) => event.type === 'baton.cancelled' && ts === failure.ts) && log[0].event.lineage)
      return true;
    if (!lease) return false;
    const [since, now] = [timeOf(lease), timeOf(failure)];
    const lastedMs = rebuiltBetween(subject, lease, failure) ? 0 : ttlOf(subject, lease);
    if (held && lifecycle && now >= since + lastedMs + lifecycle.orphanAfterMs) return true;
    if (strikes.length + Number(held) < run.leastAttempts) return false;
    const limited = grantOf(subject, lease.event.fence)?.asked.maxAttempts !== undefined;
    return held || limited || now >= timeOf(strikes[0]) + DEFAULT_RETRY_MS;
  }

  for (const record of ownRecords(log)) {
    const { seq, event, from } = record;
    if (event.type === 'baton.acquired') {
      if (lease && held) strikes.push(lease);
      [lease, held] = [record, true];
    } else if (event.type === 'baton.released') {
      if (lease && event.reason === 'error' && !metOutage(lease)) strikes.push(lease);
      held = false;
    } else if (event.type === 'baton.handoff_committed' && !event.broadcast) {
      [strikes, held] = [[], false];
    } else if (event.type === 'baton.failed') {
      if (!hasCause(record)) report(6, `seq ${seq} gives the session up after ${strikes.length} attempts of its own`);
      strikes = [];
    } else if (!from && event.fence !== undefined && ['note', 'done'].includes(event.type)) strikes = [];
  }
  const abandoned = log[0].event.metadata?.errand === 'abandon' && held;
  if (abandoned && !standingFailure(log)) report(6, 'is an orphan that its lifecycle has not failed');
}
