import { join } from 'node:path';
import { count, table } from '../output.js';
import { type Compared, compare, filesBySession } from './compare.js';
import type { Narrator } from './narrator.js';
import { digestOf, type Job, type Write } from './protocol.js';
import { sourceEvents } from './replay.js';

const SHOWN_DIFFERENCES = 10;

/** What `baton demo --json` prints. */
export interface Verdict {
  ok: boolean;
  folder: string;
  sessions: (Compared & { source?: string })[];
  refusedWrites: number;
  differences: string[];
}

export interface Evidence {
  folder: string;
  jobs: (Job & { lastSeq: number })[];
  writes: Write[];
  violations: string[];
}

export async function judge({ folder, jobs, writes, violations }: Evidence): Promise<Verdict> {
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
  const differences = [...violations, ...sessions.flatMap((each) => each.differences)];
  const refusedWrites = writes.filter(({ outcome }) => outcome === 'refused').length;
  return { ok: differences.length === 0, folder, sessions, refusedWrites, differences };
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
  if (ok && sessions[0]?.source)
    narrator.line('  Every event of every transcript is there exactly once, in its order.');
  for (const difference of differences.slice(0, SHOWN_DIFFERENCES)) narrator.line(`  ${difference}`, 'bad');
  const tally = `${total('lost')} lost, ${total('repeated')} repeated, ${total('outOfOrder')} out of order`;
  narrator.line(`  ${ok ? 'OK' : 'FAILED'}: ${count(total('archived'), 'event')}, ${tally}.`, ok ? 'good' : 'bad');

  narrator.heading(`The files are in ${folder}`);
  narrator.line(
    `  archive/      the sessions, in ${count(sessions.flatMap(({ files }) => files).length, 'JSONL file')}`,
  );
  narrator.line('  writes.jsonl  what each host asked to store, and what it was told');
  if (!sessions[0]?.source) narrator.line('  workspace/    the code that the agents worked on');
  narrator.line(`  Have a look:  head -n 5 '${folder.replaceAll("'", "'\\''")}'/archive/*/*/*.jsonl`, 'faint');
}
