// A fork begins with a copy of its source's conversation.
import { isDeepStrictEqual } from 'node:util';
import { type LogRecord, ofType, type Subject, timeOf } from './evidence.js';
import { mayTakeBack } from './losses.js';

/** When a session began to exist: a fork only once it was published. */
export const beginningOf = (log: LogRecord[]): LogRecord | undefined => ofType(log, 'baton.published')[0] ?? log[0];

/** A log without the records that it has inherited. */
export const ownRecords = (log: LogRecord[]): LogRecord[] =>
  log.filter(({ seq }) => seq === 1 || seq > (beginningOf(log)?.seq ?? 0));

const conversationOf = (records: LogRecord[]) =>
  records
    .map(({ event }) => event)
    .filter(({ type, op }) => op !== undefined || /^(checkpoint|rewound|baton\.(value|step.*))$/.test(type));

export function checkFork({ id, log, calls, logs, run, report, excuse }: Subject): void {
  const { forkedFrom } = log[0].event;
  if (!forkedFrom) return;
  const source = logs.get(`${id.split('/')[0]}/${forkedFrom.session}`) ?? [];
  const at = calls.find(({ kind }) => kind === 'fork')?.asked.at ?? forkedFrom.seq;
  // A fork within the batch of a rewind takes all of it.
  const rewind = ofType(source.slice(0, at), 'rewound').at(-1);
  const end = Math.max(at, rewind ? rewind.seq + (rewind.event.followedBy ?? 0) : 0);
  if (forkedFrom.seq === end && isDeepStrictEqual(conversationOf(log), conversationOf(source.slice(0, end)))) return;
  const since = Math.min(timeOf(log[0]), ...calls.map(({ asked, from }) => asked.since ?? from));
  if (mayTakeBack(run, since, timeOf(beginningOf(log) as LogRecord))) excuse('reads');
  else report(5, `is not a copy of ${forkedFrom.session} up to seq ${end}`);
}
