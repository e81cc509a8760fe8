// A tenant's sessions are never held by more of a pool's hosts than its `maxRunning`, and a move between pools
// leaves no session behind.
import { CLOCK_MS, type Evidence, grouped, type LogRecord, type Report, type Span, timeOf } from './evidence.js';
import { mayHaveLostSession, mayTakeBack, restoredBetween } from './losses.js';

/** Expiry is not logged, so a lease that was not released is known to have lasted only until its last write. */
function leasesOf(log: LogRecord[]): (Span & { pool?: string })[] {
  const leases: (Span & { pool?: string })[] = [];
  let open: Span | undefined;
  for (const record of log) {
    const { event } = record;
    if (event.type === 'baton.acquired') {
      open = { from: timeOf(record), to: timeOf(record) };
      if (event.reason !== 'acquire') leases.push(Object.assign(open, { pool: event.pool }));
    } else if (open && (event.fence !== undefined || event.type === 'baton.released')) open.to = timeOf(record);
    if (event.type === 'baton.released') open = undefined;
  }
  return leases;
}

export function checkLimits({ audit, run }: Evidence, logs: Map<string, LogRecord[]>, report: Report): void {
  const all = [...logs].flatMap(([id, log]) => leasesOf(log).map((lease) => ({ ...lease, id })));
  for (const [name, leases] of grouped(all, ({ id, pool }) => `${id.split('/')[0]}/pool/${pool}`)) {
    const limit = audit.before.settings[name]?.maxRunning ?? Infinity;
    for (const { id, from } of leases.length > limit ? leases : []) {
      const others = leases.filter((other) => other.id !== id && other.from <= from && from < other.to);
      const since = Math.min(...others.map((other) => other.from));
      if (others.length >= limit && !mayTakeBack(run, since, from))
        report(1, id, `was claimed while ${others.length} others were held, past the maxRunning of ${name}`);
    }
  }
}

/** The times in which the log gave a session each pool. */
function staysOf(log: LogRecord[], report: (problem: string) => void): (Span & { pool: string })[] {
  const stays: (Span & { pool: string })[] = [];
  let moved = false;
  for (const record of log) {
    const { seq, event, from } = record;
    const stay = stays.at(-1);
    const pool = from?.pool ?? (['baton.created', 'baton.acquired'].includes(event.type) ? event.pool : undefined);
    if (event.type === 'baton.moved' && pool !== undefined && event.fromPool !== stay?.pool)
      report(`seq ${seq} moves it from pool ${event.fromPool}, and it was in ${stay?.pool}`);
    if (pool === undefined || pool === stay?.pool) continue;
    if (moved && event.type === 'baton.acquired' && !['acquire', 'handoff'].includes(event.reason))
      report(`seq ${seq} is a claim by pool ${pool}, after a move to ${stay?.pool}`);
    moved = event.type === 'baton.moved';
    if (stay) stay.to = timeOf(record);
    stays.push({ pool, from: timeOf(record), to: Infinity });
  }
  return stays;
}

export function checkMoves(
  { calls, run }: Evidence,
  logs: Map<string, LogRecord[]>,
  chains: Map<string, string[]>,
  report: Report,
): void {
  const moves = calls.filter(({ kind, told, from, to }) => kind === 'move' && told && !mayTakeBack(run, from, to));
  for (const [id, log] of logs) {
    /** A rollback may have taken the session, which then has no record until a restore after the move brings it back. */
    const mayHaveBeenAbsent = ({ to }: Span): boolean =>
      mayHaveLostSession({ run, chains: chains.get(id) ?? [] }, timeOf(log[0])) &&
      restoredBetween(run, to, Infinity) &&
      log.every((record) => mayTakeBack(run, timeOf(record)) || restoredBetween(run, to, timeOf(record)));
    for (const stay of staysOf(log, (problem) => report(7, id, problem))) {
      const own = moves.filter(({ session }) => session === `${id.split('/')[0]}/pool/${stay.pool}`);
      const passed = own.filter(({ from, to }) => stay.from < from - CLOCK_MS && to + CLOCK_MS < stay.to);
      if (!passed.every(mayHaveBeenAbsent)) report(6, id, `was left in pool ${stay.pool} by a move that ended`);
    }
  }
}
