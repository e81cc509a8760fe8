// A lease has one holder, and lasts as long as that holder was told.
import { type Call, CLOCK_MS, type LogRecord, ofType, type Subject, timeOf, timeOfFence } from './evidence.js';
import { mayLose, mayTakeBack } from './losses.js';

const DEFAULT_TTL_MS = 15_000;

export const grantOf = ({ calls }: Subject, fence: number): Call | undefined =>
  calls.find(({ kind, asked }) => kind === 'grant' && asked.fence === fence);

/** The shortest of the run, if its holder never heard of it. */
export function ttlOf(subject: Subject, { event }: LogRecord): number {
  const grant = grantOf(subject, event.fence);
  return grant ? (grant.asked.ttlMs ?? DEFAULT_TTL_MS) : subject.run.shortestTtlMs;
}

/** A guest renews its lease by calls of its own, so the history says how long it must and may last. */
function checkGuest({ log, calls, run, report }: Subject, lease: LogRecord, ttlMs: number): void {
  const { fence } = lease.event;
  const uses = calls.filter(({ asked }) => asked.fence === fence);
  const renewals = uses.filter(({ kind }) => kind === 'renew');
  const later = log.slice(lease.seq);

  const late = later.find((record) => record.event.fence === fence && timeOf(record) > timeOf(lease) + ttlMs);
  if (late && renewals.length === 0) report(1, `seq ${late.seq} was written after its lease had run out`);

  const end = later.find(({ event }) => /^baton\.(released|handoff_committed|acquired)$/.test(event.type));
  const givenUpAt = end && end.event.type !== 'baton.acquired' ? timeOf(end) : Infinity;
  const wasValid = (time: number) => {
    const renewed = renewals.filter(({ told, to }) => told && to <= time).map(({ from }) => from);
    const until = Math.min(givenUpAt, Math.max(timeOf(lease), ...renewed) + ttlMs);
    return time < until - CLOCK_MS && !mayTakeBack(run, timeOf(lease), time);
  };
  for (const { kind, error, to } of uses) {
    if (error?.code === 'LEASE_LOST' && wasValid(to))
      report(1, `${kind} under the lease of seq ${lease.seq} was refused as ${error.reason} while it was valid`);
  }
  if (end?.event.type === 'baton.acquired' && wasValid(timeOf(end)))
    report(1, `seq ${end.seq} takes over the lease of seq ${lease.seq} while it was valid`);
}

export function checkLeases(subject: Subject): void {
  const { log, calls, run, report, excuse } = subject;
  const leases = ofType(log, 'baton.acquired');
  for (const { asked, from } of calls.filter(({ kind }) => kind === 'grant')) {
    const { fence, ownerVersion, host, guest, ttlMs } = asked;
    const lease = leases.find(({ event }) => event.fence === fence);
    if (lease?.ownerVersion !== ownerVersion) {
      if (mayLose(run, timeOfFence(fence), from)) excuse('leases');
      else report(4, `the lease ${fence} was granted at version ${ownerVersion}, but the log does not say so`);
    } else if (lease.event.host !== host) report(1, `${host} was given the lease of ${lease.event.host}`);
    else if (guest) checkGuest(subject, lease, ttlMs);
  }
}
