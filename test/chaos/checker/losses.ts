// What a failover or a restore is allowed to take, and when.
import { type LogRecord, type RunFacts, type Span, type Subject, timeOf } from './evidence.js';

export const overlapping = <Each extends Span>(spans: Each[], from: number, to = from): Each[] =>
  spans.filter((span) => span.from <= to && from <= span.to);

/** Whether Redis may have lost its data between two times. */
export const restoredBetween = ({ restores }: RunFacts, from: number, to: number): boolean =>
  restores.some((restore) => restore.lostFrom <= to && from <= restore.to);

/**
 * Whether the session may have been rebuilt from the archive between two of its records, which ends its lease and its
 * lock. After a failover that happens only to one with records from the failover's time.
 */
export function rebuiltBetween({ log, run }: Subject, start: LogRecord, end?: LogRecord): boolean {
  const between = log.slice(start.seq - 1, end && end.seq - 1);
  const caughtUp = between.some((record) => overlapping(run.failovers, timeOf(record)).length > 0);
  return caughtUp || restoredBetween(run, timeOf(start), end ? timeOf(end) : Infinity);
}

/** Whether Redis may have waited for a restore between two times. */
export const awaitedRestore = ({ restores }: RunFacts, from: number, to: number): boolean =>
  restores.some(({ lostFrom, restoredAt }) => lostFrom <= to && from <= restoredAt);

/** A replica that has confirmed a write is the one promoted, unless the old primary lives on beside the new. */
export const failoverMayLose = (run: RunFacts, from: number, to = from): boolean =>
  overlapping(run.failovers, from, to).some(({ twoPrimaries }) => twoPrimaries || run.durability !== 'replicated');

/** Whether a write that was acknowledged between two times may be gone. */
export const mayLose = (run: RunFacts, from: number, to = from): boolean =>
  failoverMayLose(run, from, to) || overlapping(run.restores, from, to).length > 0;

/** Readers see what no replica has yet, so at any level a failover may take back what they saw. */
export const mayTakeBack = (run: RunFacts, from: number, to = from): boolean =>
  overlapping([...run.failovers, ...run.restores], from, to).length > 0;

/** Whether a rollback may have taken the whole session. A late archiver's file then lets the next restore bring it back. */
export const mayHaveLostSession = ({ run, chains }: Pick<Subject, 'run' | 'chains'>, createdAt: number): boolean =>
  failoverMayLose(run, createdAt) ||
  overlapping(run.restores, createdAt).some(({ archived }) => !chains.some((chain) => archived.includes(chain)));
