// What Baton shows at the end must be what the files say, before a restore into an empty Redis and after it.
import { isDeepStrictEqual } from 'node:util';
import type { Evidence, Json, Report, Subject } from './evidence.js';
import { standingFailure } from './failures.js';
import { digest } from './files.js';
import { summaryOf, type WorkingState } from './state.js';

function differences(before: Json, after: Json, path: string): string[] {
  if (isDeepStrictEqual(before, after)) return [];
  if (!(before instanceof Object && after instanceof Object) || Array.isArray(before))
    return [`${path} was ${JSON.stringify(before)?.slice(0, 80)} and is ${JSON.stringify(after)?.slice(0, 80)}`];
  return Object.keys({ ...before, ...after }).flatMap((key) => differences(before[key], after[key], `${path}.${key}`));
}

export function checkView({ id, log, report }: Subject, view: Json, { values, response, state }: WorkingState): void {
  const { info } = view;
  if (`${info.tenant}/${info.id}` !== id) report(8, `is listed as a session of the tenant ${info.tenant}`);
  if (info.holder) report(6, `is still held by ${info.holder}`);
  if (view.error) report(5, view.error);
  else if (!isDeepStrictEqual(view.records, log.map(digest))) report(5, 'reads differently from its files');
  else {
    const [ownerVersion, lastSeq, failed] = [log.at(-1)?.ownerVersion, log.length, standingFailure(log) !== undefined];
    const truth = { ownerVersion, lastSeq, failed, values, response, state, ...summaryOf(log) };
    const shown = { ...info, ...info.summary, ...view, failed: info.failure !== undefined };
    for (const [name, value] of Object.entries(truth)) {
      if (!isDeepStrictEqual(shown[name], value))
        report(7, `shows the ${name} ${JSON.stringify(shown[name])}, where its log makes ${JSON.stringify(value)}`);
    }
  }
}

/** `unlisted` are sessions that only the files have, since a rollback took them from Redis. A restore finds those. */
export function checkAudit({ audit, run }: Evidence, unlisted: Set<string>, report: Report): void {
  const { before, after, problems, failures, damaged } = audit;
  for (const { session, message } of problems) report(5, session, `verify says: ${message}`);
  for (const { duty, session, message } of failures) report(5, session, `${duty} failed after the faults: ${message}`);
  for (const { folder, message } of [...run.restores.flatMap((restore) => restore.damaged), ...damaged])
    report(7, folder, message);
  for (const problem of differences(before.settings, after.settings, 'settings')) report(7, 'the projects', problem);
  for (const id of Object.keys({ ...before.sessions, ...after.sessions })) {
    for (const problem of unlisted.has(id) ? [] : differences(before.sessions[id], after.sessions[id], 'session'))
      report(7, id, `after a restore, ${problem}`);
  }
}
