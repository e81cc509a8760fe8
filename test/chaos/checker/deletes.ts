// What was deleted stays deleted, with its tree, and nothing else goes with it. A deleted log is no evidence any more,
// so the calls that were made on it are set aside.
import { type Call, type Evidence, grouped, type LogRecord, type Report, timeOf, timeOfFence } from './evidence.js';
import { mayLose, mayTakeBack } from './losses.js';

const rootOf = (id: string) => id.split('~')[0];

interface Tree {
  root: string;
  calls: Call[];
  logs: [string, LogRecord[]][];
}

/** Returns until when the tree's calls were made on a session that was rightly deleted. */
function checkDelete({ run }: Evidence, { root, calls, logs }: Tree, report: Report): number {
  const attempts = calls.filter(({ kind }) => kind === 'delete');
  const namesakeAt = calls.find(({ asked }) => asked.namesake)?.from ?? Infinity;
  const survivors = logs.filter(([, log]) => timeOf(log[0]) < namesakeAt).map(([id]) => id);
  if (attempts.some(({ told }) => told)) for (const id of survivors) report(4, id, 'was deleted, and is still there');
  if (attempts.every(({ error }) => error && error.code !== 'OUTCOME_UNKNOWN') || survivors.includes(root)) return 0;
  // The repeat of a delete whose key was lost is a delete of the namesake.
  const repeat = attempts.find(({ from }) => from >= namesakeAt);
  const keyLost = repeat && mayLose(run, attempts[0].from, repeat.to);
  return keyLost && !logs.some(([id]) => id === root) ? Infinity : namesakeAt;
}

/** As `checkDelete`. A hold or waiting input, which are the only later writes, keep the session from retention. */
function checkRetention({ run, deleted }: Evidence, { root, calls, logs }: Tree, report: Report): number {
  if (logs.length > 0 || !deleted.some((folder) => folder.startsWith(`${root}.`))) return 0;
  const obstacle = calls.find(({ kind, told, from, to }) => kind !== 'create' && told && !mayTakeBack(run, from, to));
  if (obstacle) report(4, root, `was deleted by retention in spite of its ${obstacle.kind}`);
  return Infinity;
}

/** Returns the calls that the logs can still answer for. */
export function checkDeletes(evidence: Evidence, logs: Map<string, LogRecord[]>, report: Report): Call[] {
  const logsByRoot = grouped([...logs], ([id]) => rootOf(id));
  return [...grouped(evidence.calls, ({ session }) => rootOf(session))].flatMap(([root, calls]) => {
    const tree = { root, calls, logs: logsByRoot.get(root) ?? [] };
    const errand = calls.find(({ kind }) => kind === 'create')?.asked.errand;
    const check = errand === 'delete' ? checkDelete : errand === 'retain' ? checkRetention : undefined;
    if (!check) return calls;
    const until = check(evidence, tree, report);
    const stored = new Set(tree.logs.flatMap(([, log]) => log.flatMap(({ event }) => event.op ?? [])));
    const madeAt = ({ asked, from }: Call) => (asked.fence ? timeOfFence(asked.fence) : from);
    return calls.filter((call) => madeAt(call) >= until || stored.has(call.asked.op));
  });
}
