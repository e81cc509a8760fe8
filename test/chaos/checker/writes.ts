// Holds what writers were told against the log.
import { type Call, CLOCK_MS, grouped, type Json, type LogRecord, type Subject, timeOf } from './evidence.js';
import { ownRecords } from './forks.js';
import { failoverMayLose, mayLose, restoredBetween } from './losses.js';

/** Where each kind of event carries the name of the operation that made it. */
function opOf({ event, from }: LogRecord): string | undefined {
  const carriers: Record<string, Json> = {
    'baton.created': event.metadata?.op,
    'baton.handoff_committed': event.note,
    'baton.child_spawned': event.name?.startsWith('child-') ? event.name : undefined,
    'baton.asked': event.turn === undefined ? event.id : undefined,
    'baton.answered': event.answer,
    'baton.cancelled': from && event.reason,
    'baton.state_changed': event.data,
    'baton.held': 'hold',
    checkpoint: event.promptPreview,
  };
  return event.op ?? carriers[event.type];
}

/** Whether an answer names what the log has, and came after it was stored. */
function agrees({ asked, told, to }: Call, records: LogRecord[]): boolean {
  const [first] = records;
  if (!first || timeOf(first) > to + CLOCK_MS) return false;
  // Each value that a batch sets is a record after its events.
  const lastSeq = records[records.length - 1].seq + (asked.values ?? 0);
  const facts = { firstSeq: first.seq, seq: first.seq, lastSeq, ownerVersion: first.ownerVersion };
  return Object.entries(facts).every(([name, value]) => told[name] === undefined || told[name] === value);
}

/** A restore forgets receipts and keys, so a write that is sent again after one may be stored again. */
function copiesOf({ run }: Subject, records: LogRecord[]): LogRecord[][] {
  const copies: LogRecord[][] = [];
  for (const record of records) {
    const copy = copies.at(-1);
    const again = !copy || (record.ts !== copy[0].ts && restoredBetween(run, timeOf(copy[0]), timeOf(record)));
    if (again) copies.push([record]);
    else copy.push(record);
  }
  return copies;
}

function checkWrite(subject: Subject, attempts: Call[], stored: Map<string, LogRecord[]>): void {
  const { log, calls, run, report, excuse } = subject;
  const [{ kind, asked }] = attempts;
  const changesHands = kind === 'handoff' || kind === 'broadcast';
  const broken = (guarantee: number, problem: string) =>
    report(changesHands ? 2 : guarantee, `${kind} ${asked.op} ${problem}`);
  const records = stored.get(asked.op) ?? [];
  const copies = copiesOf(subject, records);
  const [first] = records;

  const contradicted = attempts.filter((attempt) => attempt.told && !copies.some((copy) => agrees(attempt, copy)));
  const unexcused = contradicted.find(({ from, to }) => !mayLose(run, from, to));
  const truth = first
    ? `the log has it at seq ${records.map(({ seq }) => seq)}, version ${first.ownerVersion}, ${first.ts}`
    : 'is not in the log';
  if (unexcused) broken(first ? 3 : 4, `was told ${JSON.stringify(unexcused.told)}, but ${truth}`);
  else if (contradicted.length > 0) excuse('writes');
  if (!first) return;

  const isWhole = (copy: LogRecord[]) =>
    copy.length === (asked.count ?? 1) &&
    copy.every(({ seq, event }, index) => seq === copy[0].seq + index && (event.part ?? 0) === index);
  if (!copies.every(isWhole)) broken(3, `is not stored once and whole: ${truth}`);
  else if (copies.length > 1) excuse('repeats');
  if (attempts.every(({ from }) => timeOf(first) < from - CLOCK_MS)) broken(3, 'was stored before it was asked for');
  if (attempts.every(({ error }) => error && error.code !== 'OUTCOME_UNKNOWN')) {
    // The end of a handoff's lock is a write too, and a rollback may take it.
    if (changesHands && mayLose(run, attempts[0].from, attempts[0].to)) excuse('writes');
    else if (attempts.some(({ to }) => restoredBetween(run, timeOf(first), to))) excuse('repeats');
    else broken(4, `was refused with ${attempts.map(({ error }) => error?.code)}, but ${truth}`);
  }
  if (asked.behind && !(stored.get(asked.behind)?.[0].seq < first.seq))
    broken(3, `is stored without ${asked.behind} before it`);
  if (asked.version !== undefined && first.ownerVersion !== asked.version + 1)
    broken(2, `began at version ${asked.version} and made version ${first.ownerVersion}`);
  if (asked.prepares && !calls.some((call) => call.asked.handoff === asked.op && call.from <= timeOf(first) + CLOCK_MS))
    broken(2, 'committed before it was prepared');
  if (kind === 'broadcast') {
    const children = log.slice(first.seq, first.seq + asked.children);
    if (children.filter(({ event }) => event.type === 'baton.child_spawned').length !== asked.children)
      broken(3, 'did not give every recipient a sub-session');
  }
}

/** Once `archived` has resolved, the write outlasts the loss of Redis. A failover may still leave it on a branch. */
function checkArchived({ run, report }: Subject, { asked, told, to }: Call, stored: Map<string, LogRecord[]>): void {
  if (told.onDisk < asked.lastSeq) report(5, `seq ${asked.lastSeq} was called archived, and was in no file`);
  if (!stored.has(asked.of) && !failoverMayLose(run, asked.since, to) && !restoredBetween(run, asked.since, to))
    report(5, `${asked.of} was called archived, and is not in the log`);
}

export function checkWrites(subject: Subject): void {
  const { log, calls, report } = subject;
  const stored = grouped(ownRecords(log), opOf);
  const asked = grouped(calls, (call) => call.asked.op);
  for (const attempts of asked.values()) checkWrite(subject, attempts, stored);
  for (const [op, [{ seq, event }]] of stored) {
    // A cancellation reaches sub-sessions under the name that it had in the root.
    if (!asked.has(op) && event.type !== 'baton.cancelled') report(3, `seq ${seq} is a write that nobody made`);
  }
  for (const call of calls) if (call.kind === 'archived' && call.told) checkArchived(subject, call, stored);
}
