import { isDeepStrictEqual } from 'node:util';
import { CallChecker } from './calls.js';
import type { Evidence, Json, LogRecord, Report } from './evidence.js';
import { digest, readLogs } from './files.js';
import { checkOwnership, checkWork } from './log.js';

export interface Violation {
  guarantee: number;
  session: string;
  problem: string;
}

function differences(before: Json, after: Json, path: string): string[] {
  if (isDeepStrictEqual(before, after)) return [];
  if (!(before instanceof Object && after instanceof Object) || Array.isArray(before))
    return [`${path} was ${JSON.stringify(before)?.slice(0, 80)} and is ${JSON.stringify(after)?.slice(0, 80)}`];
  return Object.keys({ ...before, ...after }).flatMap((key) => differences(before[key], after[key], `${path}.${key}`));
}

/** What Baton shows must be what the files say, before a restore and after it. */
function checkAudit({ audit }: Evidence, logs: Map<string, LogRecord[]>, report: Report): void {
  const { before, after, failures, damaged } = audit;
  for (const { duty, session, message } of failures) report(5, session, `${duty} failed after the faults: ${message}`);
  for (const { folder, message } of damaged) report(7, folder, message);
  for (const problem of differences(before.settings, after.settings, 'settings')) report(7, 'the project', problem);
  for (const [id, view] of Object.entries<Json>(before.sessions)) {
    const log = logs.get(id) ?? [];
    if (view.info.holder) report(6, id, `is still held by ${view.info.holder}`);
    if (view.error) report(5, id, view.error);
    else if (!isDeepStrictEqual(view.records, log.map(digest))) report(5, id, 'reads differently from its files');
    else if (view.info.ownerVersion !== log.at(-1)?.ownerVersion || view.info.lastSeq !== log.length)
      report(7, id, 'has an info that its log does not bear out');
    for (const problem of differences(view, after.sessions[id], 'session'))
      report(7, id, `after a restore, ${problem}`);
  }
}

export function judge(evidence: Evidence) {
  const violations: Violation[] = [];
  const report: Report = (guarantee, session, problem) => violations.push({ guarantee, session, problem });
  const { run, calls } = evidence;

  const { logs, branched } = readLogs(evidence, report);
  for (const [id, log] of logs) {
    checkOwnership(id, log, run.ttlMs, report);
    checkWork(id, logs, report);
  }
  const checker = new CallChecker(evidence, logs, report);
  checker.check();
  checkAudit(evidence, logs, report);
  for (const crash of run.crashes) report(6, 'the fleet', `a process crashed or hung: ${crash}`);

  const answered: Record<string, number> = {};
  for (const { kind, told } of calls) if (told) answered[kind] = (answered[kind] ?? 0) + 1;
  const events = [...logs.values()].flat().map(({ event }) => event);
  const totals = {
    sessions: logs.size,
    records: events.length,
    calls: calls.length,
    refusals: calls.filter(({ error }) => error && error.code !== 'OUTCOME_UNKNOWN').length,
    'unknown outcomes': calls.filter(({ told, error }) => !told && (!error || error.code === 'OUTCOME_UNKNOWN')).length,
    takeovers: events.filter(({ type, reason }) => type === 'baton.acquired' && reason === 'takeover').length,
    'acknowledged writes': new Set(calls.flatMap(({ told, asked }) => (told && asked.op) || [])).size,
    'acknowledged writes lost to a failover': checker.lost.writes,
    'leases lost to a failover': checker.lost.leases,
    'reads taken back by a failover': checker.lost.reads,
    'archived records on another branch': branched,
  };
  return { violations, faults: run.faults, calls: answered, totals };
}
