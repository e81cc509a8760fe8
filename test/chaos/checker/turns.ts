// Guarantees 9, 11 and 12, and timers: what the log of a session that `baton.agent` serves must say, and what people were told.
import { grouped, type LogRecord, ofType, type Subject, timeOf } from './evidence.js';
import { OUTAGES } from './failures.js';
import { mayLose, mayTakeBack } from './losses.js';

const STEP_EVENTS = /^baton\.turn_step_(started|finished|failed)$/;

/** The name of a turn's input, which a retry shares with the turn that it retries. */
export function inputOf(log: LogRecord[], turn: number): string | undefined {
  const event = log[turn - 1]?.event;
  return event?.type === 'baton.turn_retried' ? inputOf(log, event.turn) : (event?.op ?? event?.timer);
}

const endOf = (log: LogRecord[], turn: number) =>
  ofType(log, 'baton.turn_ended').find(({ event }) => event.turn === turn || event.inputs?.includes(turn));

function checkOutcomes({ log, report }: Subject): void {
  const ends = ofType(log, 'baton.turn_ended');
  for (const { seq } of [...ofType(log, 'task'), ...ofType(log, 'baton.turn_retried')]) {
    const { length } = ends.filter(({ event }) => event.turn === seq || event.inputs?.includes(seq));
    if (length !== 1) report(9, `the input of seq ${seq} has ${length} outcomes`);
  }
  for (const { seq, ts, event } of ofType(log, 'reply')) {
    const end = ends.find((each) => each.event.reply?.includes(seq));
    if (end?.ts !== ts || end.event.status !== 'completed' || end.seq > seq + 4)
      report(9, `seq ${seq} is a reply that was stored apart from its outcome`);
    else if (event.to !== inputOf(log, end.event.turn)) report(9, `seq ${seq} replies to another turn's input`);
  }
  let open: number | undefined;
  for (const { seq, event } of log) {
    if (event.type === 'baton.turn_started') {
      if (open) report(9, `seq ${seq} starts a turn while turn ${open} is open`);
      open = event.turn;
    } else if (event.type === 'baton.turn_ended' && event.turn === open) open = undefined;
  }
}

/** A turn fails by an error of the handler's own, or when that many attempts have died. */
function checkAttempts({ log, run, report }: Subject): void {
  for (const { seq, event } of log) {
    if (event.turn !== undefined && OUTAGES.includes(event.error?.code))
      report(9, `seq ${seq} counts an outage (${event.error.code}) against a turn`);
    if (event.type === 'baton.failed') report(9, `seq ${seq} fails the session, and not a turn`);
    if (event.status !== 'failed' || event.error.code === 'PLANNED') continue;
    const attempts = log
      .slice(event.turn, seq)
      .filter(
        (each) =>
          each.event.reason === 'takeover' || (each.event.type === 'baton.attempt_failed' && each.event.retryMs),
      );
    if (event.error.code || attempts.length < run.leastAttempts)
      report(9, `seq ${seq} fails a turn after ${attempts.length} attempts, with "${event.error.message}"`);
  }
}

function checkWaiters({ log, calls, run, report, excuse }: Subject): void {
  for (const { kind, asked, told, to } of calls) {
    if (!told || !(kind === 'stop' ? told.turn : kind === 'outcome' && told.status !== 'waiting')) continue;
    const [turn, status] = kind === 'stop' ? [told.turn, 'stopped'] : [asked.turn, told.status];
    const { event } = endOf(log, turn) ?? {};
    if (event?.status === status && told.to === log[event.reply?.[0] - 1]?.event.to) continue;
    if (kind === 'stop' ? mayLose(run, asked.since, to) : mayTakeBack(run, asked.since, to)) excuse('reads');
    else
      report(kind === 'stop' ? 12 : 9, `${kind} was told that turn ${turn} is ${status}, and it is ${event?.status}`);
  }
}

function checkAnswers({ log, calls, report }: Subject): void {
  const open = new Map<string, LogRecord>();
  for (const record of log) {
    const { seq, event } = record;
    if (event.type === 'baton.asked') open.set(event.id, record);
    if (event.type !== 'baton.answered' && event.type !== 'baton.question_expired') continue;
    const question = open.get(event.question)?.event;
    open.delete(event.question);
    const end = question && endOf(log, question.turn);
    if (!question || (end && end.seq < seq)) report(11, `seq ${seq} closes a question that is not open`);
    if (!question || event.type !== 'baton.answered') continue;
    const meant = calls.find(({ asked }) => asked.op === event.answer)?.asked.prompt;
    if (meant !== question.prompt) report(11, `seq ${seq} gives "${question.prompt}" the answer to another question`);
    const reply = log[end?.event.reply?.[0] - 1]?.event;
    if (reply && reply.received[question.key] !== event.answer)
      report(11, `seq ${seq} is an accepted answer that its turn did not act on`);
  }
  for (const id of open.keys()) report(6, `question ${id} is still open`);
}

function checkStops({ log, report }: Subject): void {
  const ended = new Set<number>();
  for (const { seq, event } of log) {
    if (event.type === 'baton.turn_ended') ended.add(event.turn);
    else if (STEP_EVENTS.test(event.type) && ended.has(event.turn) && !event.late)
      report(12, `seq ${seq} is a step of turn ${event.turn} after its end`);
  }
}

function checkTimers({ log, calls, run, report, excuse }: Subject): void {
  const firings = grouped(log, ({ from }) => from?.timer);
  const settings = grouped(ofType(log, 'baton.timer_set'), ({ event }) => event.name);
  for (const [name, set] of settings) {
    const fired = firings.get(name) ?? [];
    if (fired.length === 0 || fired.length > set.length) report(9, `the timer ${name} fired ${fired.length} times`);
    else if (timeOf(fired[0]) < set[0].event.at) report(9, `the timer ${name} fired early`);
  }
  for (const { kind, asked, told, from, to } of calls) {
    if (kind !== 'timer' || !told || settings.has(asked.timer)) continue;
    if (mayLose(run, from, to)) excuse('writes');
    else report(4, `the timer ${asked.timer} was set, and is not in the log`);
  }
}

export function checkTurns(subject: Subject): void {
  for (const check of [checkOutcomes, checkAttempts, checkWaiters, checkAnswers, checkStops, checkTimers])
    check(subject);
}
