// Who may write when: the rules that a log must keep, whatever anyone was told and whatever a failover took.
import { type LogRecord, ofType, type Subject, timeOf } from './evidence.js';
import { standingFailure } from './failures.js';
import { ownRecords } from './forks.js';
import { ttlOf } from './leases.js';
import { rebuiltBetween } from './losses.js';

const OUTSIDERS_WRITE =
  /^(task|baton\.(answered|cancelled|question_expired|child_finished|held|moved|retried|turn_ended|turn_retried|wait_ended|timer_set))$/;
/** The least `timeoutMs` that a client gives a handoff. */
const SHORTEST_LOCK_MS = 60;

export function checkOwnership(subject: Subject): void {
  const { log, report } = subject;
  let version = 0;
  let fence = 0;
  let lease: LogRecord | undefined;
  let expired = false;
  let lock: LogRecord | undefined;
  /** An append does not log the end of a lock that has run out, so the lock's own end must bear it out. */
  let appendedUnderLock = false;

  for (const record of ownRecords(log)) {
    const { seq, event, from } = record;
    const broken = (guarantee: number, problem: string) => report(guarantee, `seq ${seq} ${problem}`);
    const survives = (start?: LogRecord) => start && !rebuiltBetween(subject, start, record);
    const locked = survives(lock);
    /** Expiry is not logged, so all that shows is that the lease had the time to run out. */
    const displace = () => {
      if (lease && survives(lease) && timeOf(record) < timeOf(lease) + ttlOf(subject, lease))
        broken(1, `displaces the live lease of seq ${lease.seq}`);
      expired = lease !== undefined;
    };

    if (from) {
      if (!OUTSIDERS_WRITE.test(event.type) && !event.late)
        broken(1, `is a ${event.type} from someone who is not the owner`);
    } else if (event.type === 'baton.acquired') {
      if (locked) broken(2, 'grants a lease under a lock');
      if (event.fence <= fence) broken(1, 'has a fence that does not rise');
      if (lease && event.reason !== 'takeover') broken(2, 'takes a held session without a takeover');
      displace();
      if (event.reason === 'takeover') version++;
      [lease, fence, expired, lock] = [record, event.fence, false, undefined];
    } else if (event.type === 'baton.released') {
      if (event.host !== lease?.event.host) broken(1, `is a release by ${event.host}, who is not the holder`);
      lease = undefined;
    } else if (event.type === 'baton.handoff_locked') {
      if (locked) broken(2, 'locks a locked session');
      [lock, appendedUnderLock] = [record, false];
    } else if (event.type === 'baton.handoff_unlocked' || event.type === 'baton.handoff_committed') {
      if (event.lock !== lock?.event.lock) broken(2, 'ends a lock that is not the open one');
      if (appendedUnderLock && event.reason !== 'timeout') broken(1, 'ends a live lock that let an append through');
      [lock, appendedUnderLock] = [undefined, false];
      if (event.type === 'baton.handoff_committed') {
        version++;
        if (!event.broadcast) lease = undefined;
      }
    } else if (event.op !== undefined) {
      if (lock && locked && timeOf(record) < timeOf(lock) + SHORTEST_LOCK_MS) broken(1, 'was appended under a lock');
      appendedUnderLock = lock !== undefined;
      if (event.fence === undefined) displace();
      else if (expired || event.fence !== lease?.event.fence)
        broken(1, `was written under the old lease ${event.fence}`);
    }
    if (record.ownerVersion !== version) {
      broken(2, `has ownerVersion ${record.ownerVersion}, where its history makes ${version}`);
      version = record.ownerVersion;
    }
  }
  if (lock && !rebuiltBetween(subject, lock)) report(6, 'is still locked');
  // The log never shows that the last lease ran out if no pool is to take the session over.
  const pooled = log.some(({ event, from }) => event.pool ?? from?.pool);
  const offered = pooled && ofType(log, 'baton.finished').length === 0 && !standingFailure(log);
  if (lease && offered) report(6, `is still held by the lease of seq ${lease.seq}`);
}
