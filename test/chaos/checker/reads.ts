// Holds what readers were told against the log.
import { type Call, CLOCK_MS, type Subject, timeOf } from './evidence.js';
import { digest } from './files.js';
import { beginningOf } from './forks.js';
import { awaitedRestore, mayHaveLostSession, mayTakeBack, overlapping, restoredBetween } from './losses.js';

function checkRead(
  { log, run, report, excuse }: Subject,
  { asked: { after, follow }, told: { seen }, from, to }: Call,
) {
  const wrong = seen.findIndex(
    (each: string, index: number) => !log[after + index] || each !== digest(log[after + index]),
  );
  const next = log[after + seen.length];
  const short = !follow && next !== undefined && timeOf(next) < from - CLOCK_MS;
  if (wrong < 0 && !short) return;
  if (mayTakeBack(run, from, to) || awaitedRestore(run, from, to)) excuse('reads');
  else report(5, wrong < 0 ? `a read ended before seq ${next.seq}` : `a read saw another seq ${after + wrong + 1}`);
}

/** Whether a checkpoint stood undone at some time of a call. A host that has lost its lease may still ask for it. */
function wasUndone({ log }: Subject, index: number, { from, to }: Call): boolean {
  const changes = log.filter(({ event }) =>
    event.type === 'rewound' ? event.toPromptIndex < index : event.type === 'checkpoint' && event.promptIndex === index,
  );
  const before = changes.findLast((record) => timeOf(record) < from - CLOCK_MS);
  const during = changes.filter((record) => timeOf(record) >= from - CLOCK_MS && timeOf(record) <= to + CLOCK_MS);
  return [before, ...during].some((record) => record?.event.type === 'rewound');
}

export function checkReads(subject: Subject): void {
  const { log, calls, run, report } = subject;
  const beginning = beginningOf(log);
  for (const call of calls) {
    const { kind, asked, told, error, from, to } = call;
    if (kind === 'read' && told) checkRead(subject, call);
    if (error?.code !== 'NOT_FOUND' || !beginning || timeOf(beginning) >= from - CLOCK_MS) continue;
    // A turn is named by its seq, which a rollback may have taken since it was sent.
    if (/has no turn/.test(error.message) && mayTakeBack(run, asked.since, to)) continue;
    const checkpoint = /^There is no checkpoint (\d+)/.exec(error.message);
    if (checkpoint && wasUndone(subject, Number(checkpoint[1]), call)) continue;
    if (overlapping(run.failovers, from, to).length > 0 || awaitedRestore(run, from, to)) continue;
    const wasLost = mayHaveLostSession(subject, timeOf(beginning)) && restoredBetween(run, from, Infinity);
    if (wasLost) subject.excuse('reads');
    else report(4, `${kind} did not find a ${checkpoint ? 'checkpoint' : 'session'} that existed`);
  }
}
