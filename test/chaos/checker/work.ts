// Once the faults have stopped, all that was begun must have ended, and have ended once.
import { type LogRecord, ofType, type Subject, timeOf } from './evidence.js';
import { standingFailure } from './failures.js';
import { digest } from './files.js';
import { ownRecords } from './forks.js';
import { mayTakeBack } from './losses.js';

function once({ report }: Subject, what: string, { length }: unknown[]): void {
  if (length !== 1) report(length === 0 ? 6 : 3, `${what} ${length} times`);
}

/** The log is gapless from 1, so the record after seq n is at index n. */
function checkReplies({ log, report }: Subject): void {
  for (const { seq, ts, event } of ofType(ownRecords(log), 'done')) {
    const [input, ack] = [log[event.input - 1], log[seq - 2]];
    if (!input || digest(input) !== event.answers) report(3, `seq ${seq} answers another input than it acknowledges`);
    if (ack.event.type !== 'baton.acked' || ack.event.seq !== event.input || ack.ts !== ts)
      report(3, `seq ${seq} is a reply that was stored apart from its acknowledgement`);
  }
}

function checkInput(subject: Subject): void {
  const { log, report } = subject;
  // Nobody serves this pool, and nobody retries a session whose input no handler survives.
  if (log[0].event.pool === 'unserved' || (log[0].event.metadata?.errand === 'fatal' && standingFailure(log))) return;
  const last = log.findLast(({ event }) => /^baton\.(acquired|released)$/.test(event.type));
  const isInput = ({ from, event }: LogRecord) => from && !/^baton\.(held|moved|retried)$/.test(event.type);
  for (const { seq } of log.filter(isInput)) {
    const replies = ofType(log, 'done').filter(({ event }) => event.input === seq);
    const cancelled = ofType(log, 'baton.acked').filter(
      (ack) => ack.event.seq === seq && log[ack.seq]?.event.reason === 'cancelled',
    );
    if (replies.length + cancelled.length === 0 && last?.event.reason === 'done' && seq < last.seq)
      report(6, `was released with input waiting at seq ${seq}, and no host came`);
    else once(subject, `the input of seq ${seq} was dealt with`, [...replies, ...cancelled]);
  }
  if (ofType(log, 'in_flight_start').at(-1)?.seq > (ofType(log, 'in_flight_end').at(-1)?.seq ?? 0))
    report(6, 'has an open run');
}

/** A run's context is the seq of its input. One that a cancellation came before must end without doing anything. */
function checkCancellations({ log, report }: Subject): void {
  const own = ownRecords(log);
  for (const { seq, event } of ofType(own, 'in_flight_start')) {
    const cancelled = ofType(log.slice(Number(event.context), seq), 'baton.cancelled').length > 0;
    const next = log.slice(seq).find((record) => record.event.fence || record.event.type === 'in_flight_end');
    if (cancelled && next?.event.op) report(3, `seq ${seq} starts a run for input that was already cancelled`);
  }
}

/**
 * Sessions reach the archive one by one. So a restore, or catching up after a failover, may bring back a parent without
 * its child, or a child without its parent.
 */
function checkTree(subject: Subject): void {
  const { id, log, logs, run, report, excuse } = subject;
  const [tenant] = id.split('/');
  const missing = (record: LogRecord, problem: string) =>
    mayTakeBack(run, timeOf(record)) ? excuse('writes') : report(3, problem);

  for (const spawned of ofType(log, 'baton.child_spawned')) {
    const { child } = spawned.event;
    const about = (type: string) => ofType(log, type).filter(({ event }) => event.child === child);
    once(subject, `${child} was spawned`, about('baton.child_spawned'));
    once(subject, `${child} reported`, about('baton.child_finished'));
    if (!logs.has(`${tenant}/${child}`)) missing(spawned, `spawned ${child}, which does not exist`);
  }
  const { lineage, id: name } = log[0].event;
  if (!lineage) return;
  once(subject, 'finished', ofType(log, 'baton.finished'));
  const parent = logs.get(`${tenant}/${lineage.parent}`) ?? [];
  if (parent.length === 0 || timeOf(parent[0]) > timeOf(log[0])) missing(log[0], 'has no parent');
  else if (!parent.some(({ event }) => event.child === name)) report(3, 'is unknown to its parent');
}

function checkQuestions({ log, report }: Subject): void {
  let question: string | undefined;
  for (const { seq, event } of log) {
    if (event.type === 'baton.asked') question = event.id;
    if (!/^baton\.(answered|question_expired|cancelled)$/.test(event.type)) continue;
    if (event.question !== question) report(3, `seq ${seq} closes a question that is not the open one`);
    question = undefined;
  }
  if (question) report(6, `question ${question} is still open`);
}

export function checkWork(subject: Subject): void {
  if (!subject.log[0].event.lineage) checkInput(subject);
  for (const check of [checkReplies, checkCancellations, checkTree, checkQuestions]) check(subject);
}
