// A scripted agent. Its decisions are fixed, and its tools work on real files.
import { randomUUID } from 'node:crypto';
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { SessionEvent } from '../../index.js';
import { type Job, STAGES, type Step } from './protocol.js';

type Bug = [name: string, code: string, wrong: string, right: string, argument: unknown, expected: unknown];

/** One bug for each stage. */
const BUGS: Record<string, Bug[]> = {
  'fix-maths': [
    ['sum', '(xs) => xs.reduce((a, b) => a + b, 1)', ', 1)', ', 0)', [1, 2, 3], 6],
    ['largest', '(xs) => Math.min(...xs)', 'min', 'max', [4, 9, 2], 9],
    ['isEven', '(n) => n % 2 === 1', '=== 1', '=== 0', 8, true],
    ['last', '(xs) => xs.at(xs.length)', 'xs.length', '-1', [5, 6, 7], 7],
    ['square', '(n) => n ^ 2', '^', '**', 5, 25],
  ],
  'fix-text': [
    ['shout', '(text) => text.toLowerCase()', 'Lower', 'Upper', 'go', 'GO'],
    ['slug', "(text) => text.replace(' ', '-')", 'replace(', 'replaceAll(', 'a b c', 'a-b-c'],
    ['initial', '(text) => text[1]', '[1]', '[0]', 'Baton', 'B'],
    ['tidy', '(text) => text.trimEnd()', 'trimEnd', 'trim', ' hi ', 'hi'],
    ['words', "(text) => text.split('').length", "''", "' '", 'one two', 2],
  ],
};

const CALLS = ['run_test', 'read_file', 'edit_file', 'run_test'] as const;
/** The prompt, then each call and its result. */
const STEPS_A_TURN = 1 + 2 * CALLS.length;

/** Puts the broken files in the workspace. */
export async function planAgents(workspace: string): Promise<Job[]> {
  for (const [session, bugs] of Object.entries(BUGS)) {
    await mkdir(join(workspace, session), { recursive: true });
    for (const [name, code] of bugs)
      await writeFile(join(workspace, session, `${name}.mjs`), `export default ${code};\n`);
  }
  const stops = Array.from({ length: STAGES }, (_, stage) => (stage + 1) * STEPS_A_TURN);
  return Object.keys(BUGS).map((session) => ({ session, stops }));
}

/** Each tool is safe to repeat, since a host may die between running it and recording its result. */
async function runTool(tool: string, path: string, bug: Bug): Promise<{ content: string; isError: boolean }> {
  const [name, , wrong, right, argument, expected] = bug;
  const code = await readFile(path, 'utf8');
  if (tool === 'read_file') return { content: code.trim(), isError: false };
  if (tool === 'edit_file') {
    const draft = `${path}.${randomUUID()}`;
    await writeFile(draft, code.replace(wrong, right));
    await rename(draft, path);
    return { content: `replaced "${wrong}" with "${right}"`, isError: false };
  }
  const actual: unknown = (await import(`data:text/javascript,${encodeURIComponent(code)}`)).default(argument);
  const found = `${name}(${JSON.stringify(argument)}) is ${JSON.stringify(actual)}`;
  return actual === expected
    ? { content: `pass: ${found}`, isError: false }
    : { content: `fail: ${found}, not ${JSON.stringify(expected)}`, isError: true };
}

async function stepAt(folder: string, bug: Bug, step: number): Promise<Omit<Step, 'position'>> {
  const [name, , wrong, right] = bug;
  const path = `${name}.mjs`;
  if (step === 0) {
    const prompt = { type: 'user_input', content: `The test of ${path} fails. Please fix it.` };
    return { events: [prompt, { type: 'in_flight_start', context: `fixing ${path}` }] };
  }
  const call = Math.floor((step - 1) / 2);
  const [id, tool = ''] = [`${name}-${call + 1}`, CALLS[call]];
  if (step % 2 === 1) {
    const input = tool === 'edit_file' ? { path, find: wrong, replace: right } : { path };
    return { events: [{ type: 'llm_response', content: [{ type: 'tool_use', id, name: tool, input }] }] };
  }
  const result = await runTool(tool, join(folder, path), bug);
  const events: SessionEvent[] = [{ type: 'tool_result', id, ...result }];
  if (call === CALLS.length - 1) {
    const content = result.isError ? `I could not fix ${path}.` : `Fixed ${path}, and its test passes.`;
    events.push({ type: 'llm_response', content }, { type: 'in_flight_end', reason: 'clean' });
  }
  return { events, note: `${tool.padEnd(9)} ${path}  ${result.content}` };
}

export async function* agentSteps(workspace: string, { session }: Job, from: number): AsyncGenerator<Step> {
  for (let position = from; ; position++) {
    const bug = BUGS[session]?.[Math.floor(position / STEPS_A_TURN)];
    if (!bug) return;
    yield { ...(await stepAt(join(workspace, session), bug, position % STEPS_A_TURN)), position: position + 1 };
  }
}
