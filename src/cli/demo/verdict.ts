import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { count, table } from '../output.js';
import { type Compared, compare, filesBySession } from './compare.js';
import type { Narrator } from './narrator.js';
import { digestOf, type Job, type Write } from './protocol.js';
import { EFFECTS } from './refund.js';
import type { RefundSeen } from './refund-scene.js';
import { sourceEvents } from './replay.js';

const SHOWN_DIFFERENCES = 10;

/** What `baton demo --json` prints. */
export interface Verdict {
  ok: boolean;
  folder: string;
  sessions: (Compared & { source?: string })[];
  refusedWrites: number;
  /** What the durable turn's tools did, by their own account. */
  effects: string[];
  differences: string[];
}

export interface Evidence {
  folder: string;
  jobs: (Job & { lastSeq: number })[];
  writes: Write[];
  violations: string[];
  turn: RefundSeen;
  ledger: string;
}

/** The durable turn against the ledger, which Baton knows nothing of. */
export function turnDifferences({ status, holderWhileWaiting }: RefundSeen, effects: string[]): string[] {
  const differences = EFFECTS.flatMap((effect) => {
    const times = effects.filter((each) => each === effect).length;
    return times === 1 ? [] : [`The ledger has "${effect}" ${times} times.`];
  });
  if (status !== 'completed') differences.push(`The refund's turn is ${status}.`);
  if (holderWhileWaiting) differences.push(`${holderWhileWaiting} held the session while its turn waited.`);
  return differences;
}

export async function judge({ folder, jobs, writes, violations, turn, ledger }: Evidence): Promise<Verdict> {
  const files = await filesBySession(join(folder, 'archive', 'default'));
  const sessions: Verdict['sessions'] = [];
  for (const job of jobs) {
    const { session, lastSeq, file } = job;
    const source: string[] = [];
    for await (const event of file ? sourceEvents(file, job) : []) source.push(digestOf(event));
    const own = writes.filter((write) => write.session === session);
    const expected = { session, lastSeq, writes: own, source: file ? source : undefined };
    sessions.push({ ...(await compare(expected, files.get(session) ?? [])), source: file });
  }
  const effects = (await readFile(ledger, 'utf8')).trimEnd().split('\n');
  const differences = [
    ...violations,
    ...turnDifferences(turn, effects),
    ...sessions.flatMap((each) => each.differences),
  ];
  const refusedWrites = writes.filter(({ outcome }) => outcome === 'refused').length;
  return { ok: differences.length === 0, folder, sessions, refusedWrites, effects, differences };
}

export function announce({ ok, folder, sessions, refusedWrites, differences }: Verdict, narrator: Narrator): void {
  type Counted = { [Key in keyof Compared]: Compared[Key] extends number ? Key : never }[keyof Compared];
  const total = (key: Counted): number => sessions.reduce((sum, each) => sum + each[key], 0);
  const columns: Counted[] = ['acknowledged', 'archived', 'toolCalls', 'toolResults'];
  const rows = sessions.map((each) => [each.session, ...columns.map((key) => each[key])]);
  const headings = ['SESSION', 'ACKNOWLEDGED', 'IN THE FILES', 'TOOL CALLS', 'TOOL RESULTS'];

  narrator.heading('The JSONL files, read directly, against what the hosts were told');
  for (const line of table(headings, [...rows, ['total', ...columns.map(total)]]).split('\n'))
    narrator.line(`  ${line}`);
  narrator.line();
  if (total('unheard') > 0)
    narrator.line(
      `  ${count(total('unheard'), 'event')} had been stored for a host that was stopped before it heard so.`,
    );
  if (ok) narrator.line(`  None of the ${refusedWrites} refused writes is in the files.`);
  if (ok) narrator.line('  The killed turn looked the order up once, and paid once.');
  if (ok && sessions[0]?.source)
    narrator.line('  Every event of every transcript is there exactly once, in its order.');
  for (const difference of differences.slice(0, SHOWN_DIFFERENCES)) narrator.line(`  ${difference}`, 'bad');
  const tally = `${total('lost')} lost, ${total('repeated')} repeated, ${total('outOfOrder')} out of order`;
  narrator.line(`  ${ok ? 'OK' : 'FAILED'}: ${count(total('archived'), 'event')}, ${tally}.`, ok ? 'good' : 'bad');

  narrator.heading(`The files are in ${folder}`);
  narrator.line('  archive/      the sessions, as JSONL files');
  narrator.line('  writes.jsonl  what each host asked to store, and what it was told');
  narrator.line("  ledger.txt    what the refund's tools did");
  if (!sessions[0]?.source) narrator.line('  workspace/    the code that the agents worked on');
  narrator.line(`  Have a look:  head -n 5 '${folder.replaceAll("'", "'\\''")}'/archive/*/*/*.jsonl`, 'faint');
}
