// The rules that a log must keep by itself, whatever anyone was told and whatever a failover took.
import { type LogRecord, type Report, timeOf } from './evidence.js';

const OUTSIDERS_WRITE = /^(task|baton\.(answered|cancelled|question_expired|child_finished))$/;
/** The least `timeoutMs` that a client gives a handoff. */
const SHORTEST_LOCK_MS = 60;

export function checkOwnership(id: string, log: LogRecord[], ttlMs: number, report: Report): void {
  let version = 0;
  let fence = 0;
  let lease: LogRecord | undefined;
  let expired = false;
  let lock: LogRecord | undefined;
  /** An append does not log the end of a lock that has run out, so the lock's own end must bear it out. */
  let appendedUnderLock = false;

  for (const record of log) {
    const { seq, event, from } = record;
    const broken = (guarantee: number, problem: string) => report(guarantee, id, `seq ${seq} ${problem}`);
    /** Expiry is not logged, so all that shows is that the lease had the time to run out. */
    const displace = () => {
      if (lease && timeOf(record) < timeOf(lease) + ttlMs) broken(1, `displaces the live lease of seq ${lease.seq}`);
      expired = lease !== undefined;
    };

    if (from) {
      if (!OUTSIDERS_WRITE.test(event.type)) broken(1, `is a ${event.type} from someone who is not the owner`);
    } else if (event.type === 'baton.acquired') {
      if (lock) broken(2, 'grants a lease under a lock');
      if (event.fence <= fence) broken(1, 'has a fence that does not rise');
      if (lease && event.reason !== 'takeover') broken(2, 'takes a held session without a takeover');
      displace();
      if (event.reason === 'takeover') version++;
      [lease, fence, expired] = [record, event.fence, false];
    } else if (event.type === 'baton.released') {
      if (event.host !== lease?.event.host) broken(1, `is a release by ${event.host}, who is not the holder`);
      lease = undefined;
    } else if (event.type === 'baton.handoff_locked') {
      if (lock) broken(2, 'locks a locked session');
      lock = record;
    } else if (event.type === 'baton.handoff_unlocked' || event.type === 'baton.handoff_committed') {
      if (event.lock !== lock?.event.lock) broken(2, 'ends a lock that is not the open one');
      if (appendedUnderLock && event.reason !== 'timeout') broken(1, 'ends a live lock that let an append through');
      [lock, appendedUnderLock] = [undefined, false];
      if (event.type === 'baton.handoff_committed') {
        version++;
        if (!event.broadcast) lease = undefined;
      }
    } else if (event.op !== undefined) {
      if (lock && timeOf(record) < timeOf(lock) + SHORTEST_LOCK_MS) broken(1, 'was appended under a lock');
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
  if (lock) report(6, id, 'is still locked');
  // Nobody takes over a finished sub-session, so the log never shows that its last lease ran out.
  const finished = log.some(({ event }) => event.type === 'baton.finished');
  if (lease && !finished) report(6, id, `is still held by the lease of seq ${lease.seq}`);
}

/** Once the faults have stopped, all that was begun must have ended, and have ended once. */
export function checkWork(id: string, logs: Map<string, LogRecord[]>, report: Report): void {
  const log = logs.get(id) ?? [];
  const ofType = (type: string, records = log) => records.filter(({ event }) => event.type === type);
  const isChild = log[0].event.lineage !== undefined;
  const once = (what: string, { length }: unknown[]) => {
    if (length !== 1) report(length === 0 ? 6 : 3, id, `${what} ${length} times`);
  };

  if (isChild) once('finished', ofType('baton.finished'));
  for (const { seq } of isChild ? [] : log.filter(({ from }) => from)) {
    // The log is gapless from 1, so the record after seq n is at index n.
    const cancelled = ofType('baton.acked').filter(
      (ack) => ack.event.seq === seq && log[ack.seq]?.event.reason === 'cancelled',
    );
    once(`the input of seq ${seq} was dealt with`, [
      ...ofType('done').filter(({ event }) => event.input === seq),
      ...cancelled,
    ]);
  }
  if (!isChild && ofType('in_flight_start').at(-1)?.seq > (ofType('in_flight_end').at(-1)?.seq ?? 0))
    report(6, id, 'has an open run');

  for (const {
    event: { child },
  } of ofType('baton.child_spawned')) {
    const about = (type: string) => ofType(type).filter(({ event }) => event.child === child);
    once(`${child} was spawned`, about('baton.child_spawned'));
    once(`${child} reported`, about('baton.child_finished'));
    if (!logs.has(child)) report(3, id, `spawned ${child}, which does not exist`);
  }
  const parent = logs.get(log[0].event.lineage?.parent) ?? [];
  if (isChild && !parent.some(({ event }) => event.child === id)) report(3, id, 'is unknown to its parent');

  let question: string | undefined;
  for (const { seq, event } of log) {
    if (event.type === 'baton.asked') question = event.id;
    if (!/^baton\.(answered|question_expired|cancelled)$/.test(event.type)) continue;
    if (event.question !== question) report(3, id, `seq ${seq} closes a question that is not the open one`);
    question = undefined;
  }
  if (question) report(6, id, `question ${question} is still open`);
}
