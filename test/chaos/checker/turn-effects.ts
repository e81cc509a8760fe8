// Guarantees 10 and 12: holds the effects that turns had outside Baton, and the results that they got, against the log.
import { type Call, grouped, type LogRecord, ofType, type Subject } from './evidence.js';
import { mayLose, mayTakeBack } from './losses.js';
import { inputOf } from './turns.js';

/** The effects of one step of one input. */
function checkStep({ log, run, report, excuse }: Subject, effects: Call[]): void {
  const [{ input, key, repeatable }] = effects.map(({ asked }) => asked);
  const recordsOf = (type: string, name = key) =>
    ofType(log, type).filter(({ event }) => event.key === name && inputOf(log, event.turn) === input);
  const fenceOf = ({ seq }: LogRecord) => ofType(log.slice(0, seq), 'baton.acquired').at(-1)?.event.fence;
  const step = `the step "${key}" of ${input}`;
  // A late result is before the start of its turn when a rollback has taken the first start.
  const started = ofType(log, 'baton.turn_started').find(({ event }) => inputOf(log, event.turn) === input);
  const finished = recordsOf('baton.turn_step_finished').find(
    ({ seq, event }) =>
      !event.late || (seq > (started?.seq ?? 0) && JSON.stringify(event.result ?? input).includes(input)),
  );

  if (new Set(effects.map(({ asked }) => asked.idempotencyKey)).size > 1)
    report(10, `${step} has two idempotency keys`);
  const kept = effects.filter(({ asked, from }) => !mayLose(run, asked.since, from));
  if (!repeatable && kept.length > 1) report(10, `${step} had its effect ${kept.length} times`);
  else if (!repeatable && effects.length > 1) excuse('writes');
  for (const { asked } of kept) {
    const isOwn = (record: LogRecord) => fenceOf(record) === asked.fence;
    const lease = ofType(log, 'baton.acquired').find(({ event }) => event.fence === asked.fence);
    if (lease && finished?.seq < lease.seq) report(10, `${step} ran again after it had finished`);
    if (!repeatable && !recordsOf('baton.turn_step_started').some(isOwn))
      report(12, `${step} ran without being admitted`);
    // A repeatable step is admitted by its claim, or by the write of the step before it.
    const admits = ({ seq, event }: LogRecord) => !event.late || seq < (lease?.seq ?? 0);
    if (lease && asked.after && !recordsOf('baton.turn_step_finished', asked.after).some(admits))
      report(12, `${step} ran without being admitted`);
  }
}

export function checkTurnEffects(subject: Subject): void {
  const { calls, run, report } = subject;
  // A send that met a rollback may have been stored twice, and then it is two inputs.
  const doubtful = calls.filter(({ kind, from, to }) => /^(send|timer)$/.test(kind) && mayTakeBack(run, from, to));
  const names = new Set(doubtful.map(({ asked }) => asked.op ?? asked.timer));
  const effects = calls.filter(({ kind, asked }) => kind === 'turn effect' && !names.has(asked.input));
  const nameOf = ({ asked }: Call) => `${asked.input} ${asked.key}`;

  for (const ofStep of grouped(effects, nameOf).values()) checkStep(subject, ofStep);
  for (const [key, sharing] of grouped(effects, ({ asked }) => asked.idempotencyKey)) {
    if (new Set(sharing.map(nameOf)).size > 1) report(10, `two steps have the idempotency key ${key}`);
  }
  for (const result of calls.filter(({ kind }) => kind === 'turn result')) {
    if (!result.asked.value.startsWith(`${nameOf(result)} `))
      report(10, `the step "${result.asked.key}" of ${result.asked.input} got the result ${result.asked.value}`);
  }
}
