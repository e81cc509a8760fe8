import { checkAudit, checkView } from './audit.js';
import { checkDeletes } from './deletes.js';
import { checkEffects } from './effects.js';
import { checkErrors } from './errors.js';
import { type Evidence, grouped, type Json, type LogRecord, ofType, type Report, type Subject } from './evidence.js';
import { checkFailures } from './failures.js';
import { checkFeeds } from './feed.js';
import { readLogs } from './files.js';
import { checkFork } from './forks.js';
import { checkLeases } from './leases.js';
import { checkLimits, checkMoves } from './limits.js';
import { checkOwnership } from './ownership.js';
import { checkReads } from './reads.js';
import { WorkingState } from './state.js';
import { checkTurnEffects } from './turn-effects.js';
import { checkTurns } from './turns.js';
import { checkWork } from './work.js';
import { checkWrites } from './writes.js';

export interface Violation {
  guarantee: number;
  session: string;
  problem: string;
}

/** `view` is what Baton showed of the session at the end, if it listed it. */
export function checkSession(subject: Subject, view?: Json): void {
  const state = new WorkingState(subject);
  const byAgent = subject.log[0]?.event.metadata?.errand === 'turns';
  const checks = byAgent ? [checkTurns, checkTurnEffects] : [checkWork, checkFailures, checkFork];
  if (subject.log.length > 0) for (const check of [checkOwnership, ...checks]) check(subject);
  for (const check of [checkWrites, checkReads, checkLeases]) check(subject);
  checkEffects(subject, state);
  if (view) checkView(subject, view, state);
}

function totalsOf({ calls, deleted, feeds, run }: Evidence, logs: Map<string, LogRecord[]>) {
  const records = [...logs.values()].flat();
  return {
    sessions: logs.size,
    'deleted sessions': deleted.length,
    records: records.length,
    calls: calls.length,
    refusals: calls.filter(({ error }) => error && error.code !== 'OUTCOME_UNKNOWN').length,
    'unknown outcomes': calls.filter(({ told, error }) => !told && (!error || error.code === 'OUTCOME_UNKNOWN')).length,
    takeovers: ofType(records, 'baton.acquired').filter(({ event }) => event.reason === 'takeover').length,
    'sessions moved': ofType(records, 'baton.moved').length,
    turns: ofType(records, 'baton.turn_ended').length,
    'effects of turns': calls.filter(({ kind }) => kind === 'turn effect').length,
    'changes consumed': Object.values(feeds)
      .flat()
      .filter(({ kind }) => kind).length,
    'gaps told': Object.values(feeds)
      .flat()
      .filter(({ gap }) => gap).length,
    'sessions given up': ofType(records, 'baton.failed').length,
    'firings of a planted bug': run.firings,
    'acknowledged writes': new Set(calls.flatMap(({ told, asked }) => (told && asked.op) || [])).size,
  };
}

export function judge(evidence: Evidence) {
  const violations: Violation[] = [];
  const report: Report = (guarantee, session, problem) => violations.push({ guarantee, session, problem });
  const { run, audit } = evidence;
  const excused = { writes: 0, leases: 0, reads: 0, repeats: 0 };

  const { logs, chains, unlisted, branched } = readLogs(evidence, report);
  const calls = grouped(checkDeletes(evidence, logs, report), ({ session }) => session);
  for (const id of new Set([...calls.keys(), ...Object.keys(audit.before.sessions)])) {
    const subject: Subject = {
      id,
      log: logs.get(id) ?? [],
      chains: chains.get(id) ?? [],
      calls: calls.get(id) ?? [],
      logs,
      run,
      report: (guarantee, problem) => report(guarantee, id, problem),
      excuse: (what) => excused[what]++,
    };
    checkSession(subject, audit.before.sessions[id]);
  }
  checkLimits(evidence, logs, report);
  checkMoves(evidence, logs, chains, report);
  checkFeeds(evidence, logs, report);
  checkErrors(evidence, report);
  checkAudit(evidence, unlisted, report);
  for (const crash of run.crashes) report(6, 'the fleet', `a process crashed or hung: ${crash}`);

  const answered: Record<string, number> = {};
  for (const { kind, told } of evidence.calls) if (told) answered[kind] = (answered[kind] ?? 0) + 1;
  const totals = {
    ...totalsOf(evidence, logs),
    'acknowledged writes lost to a rollback': excused.writes,
    'leases lost to a rollback': excused.leases,
    'reads taken back by a rollback': excused.reads,
    'repeats that a restore made Baton forget': excused.repeats,
    'archived records on another branch': branched,
  };
  return { violations, faults: run.faults, calls: answered, totals };
}
