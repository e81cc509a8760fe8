import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { compare } from '../../src/cli/demo/compare.js';
import { turnDifferences } from '../../src/cli/demo/verdict.js';
import { linesIn, segmentsOf } from '../core/shorthand.js';
import { scratchFolder, slowTests, startStandalone } from '../support/servers.js';
import { needTranscripts } from '../support/shared.js';
import { until } from '../support/until.js';
import { baton, failure, isAlive, start } from './support.js';

const pidsIn = (text: string) => [...text.matchAll(/\(pid (\d+)\)/g)].map(([, pid]) => Number(pid));

test('the demo plays its five scenes, leaves no process, and would see any damage to its files', async () => {
  const { code, stderr, json } = await baton(['demo', '--archive', scratchFolder(), '--json']);
  expect(code, stderr).toBe(0);
  expect(stderr).toMatch(/hands fix-maths off.*wins the race.*kill -9.*takes over.*SIGSTOP.*refused, LEASE_LOST/s);
  expect(pidsIn(stderr).map(isAlive)).toEqual([false, false, false, false, false]);
  const whole = { toolCalls: 20, toolResults: 20, differences: [] };
  expect(json).toMatchObject({ ok: true, sessions: [whole, whole] });
  expect(readFileSync(join(json.folder, 'workspace/fix-maths/square.mjs'), 'utf8')).toContain('n ** 2');

  expect(stderr).toMatch(/5\. A turn.*kill -9.*no host holds.*approves.*pays/s);
  expect(json.effects).toEqual(['looked up order 1042', 'paid 30 for order 1042']);
  const [lookup, payment] = json.effects;
  const seen = { status: 'completed', holderWhileWaiting: null } as const;
  expect(turnDifferences(seen, [lookup, payment, payment])).toEqual([expect.stringContaining('2 times')]);
  expect(turnDifferences({ status: 'failed', holderWhileWaiting: 'host-a' }, [lookup])).toHaveLength(3);

  const { session, files } = json.sessions[0];
  const lines: string[] = files.flatMap(linesIn);
  const writes = linesIn(join(json.folder, 'writes.jsonl')).map((line) => JSON.parse(line));
  const expected = { session, lastSeq: lines.length, writes: writes.filter((write) => write.session === session) };
  async function judged(changed: string[]) {
    writeFileSync(files[0], `${changed.join('\n')}\n`);
    return compare(expected, [files[0]]);
  }
  const at = lines.findIndex((line) => line.includes('Please fix it'));
  const extra = JSON.stringify({ seq: lines.length + 1, event: { type: 'llm_response', content: 'late' } });
  expect((await judged(lines)).differences).toEqual([]);
  expect(await judged(lines.toSpliced(at, 1))).toMatchObject({ lost: 1 });
  expect(await judged(lines.with(at, lines[at].replace('Please', 'Never')))).toMatchObject({ lost: 1 });
  expect(await judged(lines.toSpliced(at, 0, lines[at]))).toMatchObject({ repeated: 1 });
  expect(await judged(lines.toSpliced(at, 2, lines[at + 1], lines[at]))).toMatchObject({ outOfOrder: 1 });
  expect((await judged([...lines, extra])).differences).toEqual([expect.stringContaining('never acknowledged')]);
});

test("Ctrl-C leaves no process, and nothing in the user's Redis", async () => {
  const server = await startStandalone();
  await server.client().set('mine', 'kept');
  const { child, done, sees } = await start(['demo', '--archive', scratchFolder(), '--redis', server.url]);
  await sees(/hands fix-maths off/);
  child.kill('SIGINT');
  const { code, stdout, stderr } = await done;
  expect([code, stderr]).toEqual([1, expect.stringContaining('interrupted')]);
  expect(pidsIn(stdout).map(isAlive)).toEqual([false, false, false, false, false]);
  expect(await server.client().keys('*')).toEqual(['mine']);
});

test('a bad transcript is refused before anything starts', async () => {
  const cwd = scratchFolder();
  writeFileSync(join(cwd, 'bad.jsonl'), '{"type":"note","ts":1}\n{oops\n');
  expect(await baton(['demo', 'bad.jsonl', '--archive', 'out'], { cwd })).toMatchObject(failure(1, 'line 2'));
  expect(readdirSync(cwd)).toEqual(['bad.jsonl']);
});

test.runIf(slowTests)('a replay of real transcripts keeps every tool call and result', async (context) => {
  const folder = needTranscripts(context);
  const { files } = JSON.parse(readFileSync(join(folder, 'facts.json'), 'utf8'));
  const { code, stderr, json } = await baton(['demo', folder, '--archive', scratchFolder(), '--json']);
  expect(code, stderr).toBe(0);
  expect(stderr).not.toContain('Warning');
  const counted = json.sessions.map((each) => [
    basename(each.source),
    { tool_calls: each.toolCalls, tool_results: each.toolResults },
  ]);
  expect(files).toMatchObject(Object.fromEntries(counted.filter(([name]) => name in files)));
  expect(counted.map(([name]) => name)).toEqual(expect.arrayContaining(Object.keys(files)));
});

test.runIf(slowTests)('the demo fails when a file is edited under it', async () => {
  const { done, sees } = await start(['demo', '--archive', scratchFolder()]);
  const [, folder] = await sees(/Files +(.*)\n/);
  const prompted = (file: string) => readFileSync(file, 'utf8').includes('Please');
  const file = await until(() => segmentsOf(join(folder, 'archive'), 'fix-text').find(prompted));
  writeFileSync(file, readFileSync(file, 'utf8').replace('Please', 'Kindly'));
  expect(await done).toMatchObject({ code: 1, stdout: expect.stringMatching(/FAILED: .* 1 lost/) });
});
