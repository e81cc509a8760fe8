// A tenant's sessions are never held by more of a pool's hosts than its `maxRunning`.
import { type Evidence, grouped, type LogRecord, type Report, type Span, timeOf } from './evidence.js';
import { mayTakeBack } from './losses.js';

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
