import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { codeOf, range } from '../core/shorthand.js';
import { eventsOf } from '../support/deployment.js';
import { startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';
import { failure, fixture, terminal } from './support.js';

const line = (n: number) => `{"type":"note","ts":"2026-01-02T10:00:00Z","n":${n}}\n`;
const outcomesOf = ({ json }) => Object.fromEntries(json.map(({ id, outcome }) => [id, outcome]));

test('a folder gives every format, passes over other files, and goes on after a bad one is mended', async () => {
  const { cwd, run } = await terminal();
  cpSync(fixture(''), join(cwd, 'in/deep'), { recursive: true });
  const files = { 'bad.jsonl': `${line(1)}{oops\n${line(3)}`, 'empty.jsonl': '', 'package.json': '{"name":"x"}' };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(cwd, 'in', name), content);
  const expected = (bad: string, others: string) => ({
    bad,
    ...Object.fromEntries(['chat', 'claude-code', 'codex', 'flat'].map((name) => [`deep/${name}`, others])),
    empty: 'not a transcript',
    package: 'not a transcript',
  });

  const first = await run('import', 'in', '--json');
  expect([first.code, outcomesOf(first)]).toEqual([1, expected('failed', 'imported')]);
  expect(first.json[0].error).toContain('bad.jsonl, line 2');

  writeFileSync(join(cwd, 'in/bad.jsonl'), line(1));
  const second = await run('import', 'in', '--json');
  expect([second.code, outcomesOf(second)]).toEqual([0, expected('imported', 'already imported')]);
});

test('damage is refused with its line unless it may be skipped, and a torn end is only reported', async () => {
  const { baton, cwd, run } = await terminal();
  writeFileSync(join(cwd, 'bad.jsonl'), `${line(1)}{oops\n${line(3)}`);
  writeFileSync(join(cwd, 'torn.jsonl'), line(1) + line(2).slice(0, 20));
  writeFileSync(join(cwd, 'list.json'), `[${line(1)}]`);
  const [list, refused, skipped, torn] = await Promise.all([
    run('import', 'list.json'),
    run('import', 'bad.jsonl'),
    run('import', 'bad.jsonl', '--skip-bad-lines', '--id', 'rest'),
    run('import', 'torn.jsonl'),
  ]);
  expect(list).toMatchObject(failure(1, 'write one record a line'));
  expect(refused).toMatchObject(failure(1, 'bad.jsonl, line 2: not valid JSON'));
  expect(await codeOf(baton.session('bad').info())).toBe('NOT_FOUND');
  expect(skipped).toMatchObject({ code: 0, stdout: expect.stringContaining('imported without 1 record') });
  expect(await eventsOf(baton.session('rest'))).toMatchObject([{ n: 1 }, { n: 3 }]);
  expect(torn).toMatchObject({ stdout: expect.stringContaining('imported without 1 record, as raw events') });
  expect(torn.stderr).toContain('the session has no messages');
  expect(torn).toMatchObject({ code: 0, stderr: expect.stringContaining('line 2: the last line is cut off') });
});

test('an import that is killed leaves no half session, and goes on when run again', async () => {
  const server = await startStandalone();
  const { baton, cwd, run, begin } = await terminal({ redis: server.url });
  const length = 30_000;
  mkdirSync(join(cwd, 'in'));
  writeFileSync(join(cwd, 'in/a.jsonl'), line(1));
  writeFileSync(join(cwd, 'in/b.jsonl'), range(length).map(line).join(''));
  const received = async () => Number(/total_net_input_bytes:(\d+)/.exec(await server.client().info('stats'))?.[1]);
  const before = await received();

  const { child, done } = await begin('import', 'in');
  await until(async () => (await received()) > before + 500_000, { intervalMs: 1 });
  child.kill('SIGKILL');
  await done;
  // It may have finished first, on a machine that kept this process waiting.
  const [whole] = (await baton.list()).sessions.filter(({ id }) => id === 'b');
  expect(whole?.lastSeq ?? length + 2).toBe(length + 2);

  const b = whole ? 'already imported' : 'imported';
  expect(outcomesOf(await run('import', 'in', '--json'))).toEqual({ a: 'already imported', b });
  expect((await baton.session('b').info()).lastSeq).toBe(length + 2);
});
