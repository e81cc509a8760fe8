// Holds what the clients were told against the logs. Redis and the clients share a clock, so times can be compared.
import { type Call, type Evidence, failoversIn, type Json, type LogRecord, type Report, timeOf } from './evidence.js';
import { digest } from './files.js';

/** Any other error is a fault of Baton's under this load. */
const EXPECTED_ERRORS = new Set(
  `NOT_FOUND ALREADY_EXISTS LEASE_HELD LEASE_LOST VERSION_CONFLICT SESSION_LOCKED HANDOFF_REJECTED HANDOFF_TIMEOUT
   CAPACITY_EXCEEDED INVALID_TRANSITION UNAVAILABLE OUTCOME_UNKNOWN`.split(/\s+/),
);
const CLOCK_MS = 2;

/** Where each kind of event carries the name of the operation that made it. */
function opOf({ event, from }: LogRecord): string | undefined {
  const carriers: Record<string, Json> = {
    'baton.created': event.metadata?.op,
    'baton.handoff_committed': event.note,
    'baton.child_spawned': event.broadcast ? undefined : event.name,
    'baton.asked': event.id,
    'baton.answered': event.answer,
    'baton.cancelled': from && event.reason,
  };
  return event.op ?? carriers[event.type];
}

function grouped<Item>(items: Item[], keyOf: (item: Item) => string | undefined): Map<string, Item[]> {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (key !== undefined) groups.set(key, [...(groups.get(key) ?? []), item]);
  }
  return groups;
}

export class CallChecker {
  /** What failovers took, within what the durability level allows. */
  readonly lost = { writes: 0, leases: 0, reads: 0 };

  constructor(
    private readonly evidence: Evidence,
    private readonly logs: Map<string, LogRecord[]>,
    private readonly report: Report,
  ) {}

  check(): void {
    const bySession = grouped(this.evidence.calls, ({ session }) => session);
    for (const [id, calls] of bySession) {
      const log = this.logs.get(id) ?? [];
      const stored = grouped(log, opOf);
      const asked = grouped(calls, ({ asked }) => asked.op);
      for (const [op, attempts] of asked) this.#checkWrite(attempts, stored.get(op) ?? [], stored, calls);
      for (const [op, [{ seq, event }]] of stored) {
        // A cancellation reaches sub-sessions under the name that it had in the root.
        if (!asked.has(op) && event.type !== 'baton.cancelled')
          this.report(3, id, `seq ${seq} is a write that nobody made`);
      }
      for (const call of calls) {
        if (call.error) this.#checkError(call, log);
        else if (call.told && call.kind === 'read') this.#checkRead(call, log);
        else if (call.kind === 'grant') this.#checkGrant(call, log);
      }
    }
  }

  /** A replica that has confirmed a write is the one promoted, unless the old primary lives on beside the new. */
  #mayLose(from: number, to: number): boolean {
    const { run } = this.evidence;
    return failoversIn(run, from, to).some(({ twoPrimaries }) => twoPrimaries || run.durability !== 'replicated');
  }

  #checkWrite(attempts: Call[], records: LogRecord[], stored: Map<string, LogRecord[]>, calls: Call[]): void {
    const [{ kind, session, asked }] = attempts;
    const changesHands = kind === 'handoff' || kind === 'broadcast';
    const broken = (guarantee: number, problem: string) =>
      this.report(changesHands ? 2 : guarantee, session, `${kind} ${asked.op} ${problem}`);
    const [first] = records;

    const contradicted = attempts.filter((attempt) => attempt.told && !agrees(attempt, records));
    const unexcused = contradicted.find(({ from, to }) => !this.#mayLose(from, to));
    const truth = first
      ? `the log has it at seq ${records.map(({ seq }) => seq)}, version ${first.ownerVersion}, ${first.ts}`
      : 'is not in the log';
    if (unexcused) broken(first ? 3 : 4, `was told ${JSON.stringify(unexcused.told)}, but ${truth}`);
    else if (contradicted.length > 0) this.lost.writes++;
    if (!first) return;

    const whole = records.every(({ seq, event }, index) => seq === first.seq + index && (event.part ?? 0) === index);
    if (!whole || records.length !== (asked.count ?? 1)) broken(3, `is not stored once and whole: ${truth}`);
    if (attempts.every(({ from }) => timeOf(first) < from - CLOCK_MS)) broken(3, 'was stored before it was asked for');
    if (attempts.every(({ error }) => error && error.code !== 'OUTCOME_UNKNOWN')) {
      // The end of a handoff's lock is a write too, and a failover may take it.
      if (changesHands && this.#mayLose(attempts[0].from, attempts[0].to)) this.lost.writes++;
      else broken(4, `was refused with ${attempts.map(({ error }) => error?.code)}, but ${truth}`);
    }
    if (asked.behind && !(stored.get(asked.behind)?.[0].seq < first.seq))
      broken(3, `is stored without ${asked.behind} before it`);
    if (asked.version !== undefined && first.ownerVersion !== asked.version + 1)
      broken(2, `began at version ${asked.version} and made version ${first.ownerVersion}`);
    if (
      asked.prepares &&
      !calls.some((call) => call.asked.handoff === asked.op && call.from <= timeOf(first) + CLOCK_MS)
    )
      broken(2, 'committed before it was prepared');
    if (kind === 'broadcast') {
      const children = this.logs.get(session)?.slice(first.seq, first.seq + asked.children);
      if (children?.filter(({ event }) => event.type === 'baton.child_spawned').length !== asked.children)
        broken(3, 'did not give every recipient a sub-session');
    }
  }

  #checkGrant({ session, asked: { fence, ownerVersion }, from }: Call, log: LogRecord[]): void {
    const grant = log.find(({ event }) => event.type === 'baton.acquired' && event.fence === fence);
    if (grant?.ownerVersion === ownerVersion) return;
    // A fence is the time of its grant, in microseconds.
    if (this.#mayLose(fence / 1_000, from)) this.lost.leases++;
    else
      this.report(4, session, `the lease ${fence} was granted at version ${ownerVersion}, but the log does not say so`);
  }

  /** Readers see what no replica has yet, so at any level a failover may take back what they saw. */
  #checkRead({ session, asked: { after, follow }, told: { seen }, from, to }: Call, log: LogRecord[]): void {
    const wrong = seen.findIndex(
      (each: string, index: number) => !log[after + index] || each !== digest(log[after + index]),
    );
    const next = log[after + seen.length];
    const short = !follow && next !== undefined && timeOf(next) < from - CLOCK_MS;
    if (wrong < 0 && !short) return;
    if (failoversIn(this.evidence.run, from, to).length > 0) this.lost.reads++;
    else
      this.report(
        5,
        session,
        wrong < 0 ? `a read ended before seq ${next.seq}` : `a read saw another seq ${after + wrong + 1}`,
      );
  }

  #checkError({ kind, session, error, from, to }: Call, log: LogRecord[]): void {
    const { code, reason, message } = error as NonNullable<Call['error']>;
    const nearFailover = failoversIn(this.evidence.run, from, to).length > 0;
    if (code === 'SEQ_CONFLICT' && reason === 'rolled_back' && nearFailover) this.lost.reads++;
    else if (!EXPECTED_ERRORS.has(code))
      this.report(code === 'ARCHIVE_DAMAGED' ? 5 : 4, session, `${kind} failed with ${code}: ${message}`);
    else if (code === 'NOT_FOUND' && log[0] && timeOf(log[0]) < from - CLOCK_MS && !nearFailover)
      this.report(4, session, `${kind} did not find a session that existed`);
  }
}

/** Whether an answer names what the log has, and came after it was stored. */
function agrees({ told, to }: Call, records: LogRecord[]): boolean {
  const [first, last] = [records[0], records.at(-1)];
  if (!first || timeOf(first) > to + CLOCK_MS) return false;
  const facts = { firstSeq: first.seq, seq: first.seq, lastSeq: last?.seq, ownerVersion: first.ownerVersion };
  return Object.entries(facts).every(([name, value]) => told[name] === undefined || told[name] === value);
}
