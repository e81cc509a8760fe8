// What every command shares: help, settings, exit codes, the two streams, and the terminal's safety.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Command } from 'commander';
import { expect, test } from 'vitest';
import { duration, spellDuration } from '../../src/cli/arguments.js';
import { createProgram } from '../../src/cli/program.js';
import { note, range } from '../core/shorthand.js';
import { scratchFolder, startStandalone } from '../support/servers.js';
import { baton, failure, terminal } from './support.js';

const below = (command: Command): Command[] => command.commands.flatMap((each) => [each, ...below(each)]);
const nameOf = (command: Command): string => (command.parent ? `${nameOf(command.parent)} ${command.name()}` : 'baton');

test('docs/cli.md has every command and every global flag', () => {
  const page = readFileSync(new URL('../../docs/cli.md', import.meta.url), 'utf8');
  const program = createProgram();
  const names = [...below(program).map(nameOf), ...program.options.map(({ long }) => long)];
  // A row may list subcommands together, as in `baton token create\|ls\|revoke`.
  const listed = [...page.matchAll(/`(baton[a-z -]*) ([a-z-]+(?:\\\|[a-z-]+)+)/g)].flatMap(([, parent, children]) =>
    children.split('\\|').map((child) => `${parent} ${child}`),
  );
  const missing = names.filter((name) => !listed.includes(name) && !new RegExp(`\`${name}[ \`]`).test(page));
  expect(missing).toEqual([]);
});

test('every command says what it does, and every example in the help uses flags that it has', () => {
  const program = createProgram();
  for (const command of below(program)) {
    let help = '';
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    expect(command.description(), nameOf(command)).not.toBe('');
    for (const [example] of help.matchAll(/(?<=^ {2}(?:.*\| )?)baton [^|\n]*/gm)) {
      const named = below(program).filter((each) => `${example} `.startsWith(`${nameOf(each)} `));
      const flags = [program, ...named].flatMap(({ options }) => options.map(({ long }) => long));
      expect(named.length, example).toBeGreaterThan(0);
      expect(flags, example).toEqual(expect.arrayContaining(example.match(/--[a-z-]+/g) ?? []));
    }
  }
});

test('a duration needs its unit, and is spelled as it is read', () => {
  for (const text of ['0', '500ms', '90s', '15m', '36h', '30d']) expect(spellDuration(duration(text))).toBe(text);
  for (const text of ['30', '-1d', '1 d', '1w', '']) expect(() => duration(text)).toThrow('unit');
});

test('help exits 0, a failure 1, and wrong usage 2 with the flag as it was typed', async () => {
  const { baton, run } = await terminal();
  await baton.create({ id: 'a' });
  const [help, missing, ...wrong] = await Promise.all([
    run('--help'),
    run('show', 'nope', '--json'),
    run('lss'),
    run('show', ''),
    run('handoff', 'a', '--to-pool', 'gpu', '--timeout', '0'),
    run('fork', 'a', '--at', '9'),
  ]);
  expect(help).toMatchObject({ code: 0, stdout: expect.stringContaining('baton demo'), stderr: '' });
  expect(missing).toMatchObject({ code: 1, stdout: '' });
  expect(JSON.parse(missing.stderr)).toMatchObject({ error: { code: 'NOT_FOUND', session: 'nope' } });
  expect(wrong).toMatchObject([
    failure(2, 'Did you mean ls?'),
    failure(2, '<id>: must not be empty'),
    failure(2, '--timeout: '),
    failure(2, '--at: the session ends at seq 1'),
  ]);
});

test('a flag beats the environment, which beats baton.config.json', async () => {
  const { baton: library, env, cwd, redis, archive, namespace } = await terminal();
  for (const tenant of ['file', 'variable', 'flag']) await library.tenant(tenant).create({ id: `of-${tenant}` });
  const config = JSON.stringify({ redis, archive, namespace, tenant: 'file' }, null, 2);
  writeFileSync(join(cwd, 'baton.config.json'), `\uFEFF${config.replaceAll('\n', '\r\n')}`);
  const { BATON_REDIS_URL } = env;
  const runs = await Promise.all([
    baton(['ls', '--json'], { cwd, env: { BATON_REDIS_URL, BATON_TENANT: '' } }),
    baton(['ls', '--json'], { cwd, env: { BATON_REDIS_URL, BATON_TENANT: 'variable' } }),
    baton(['ls', '--json', '--tenant', 'flag'], { cwd, env: { BATON_REDIS_URL, BATON_TENANT: 'variable' } }),
  ]);
  expect(runs.map(({ json }) => json[0].id)).toEqual(['of-file', 'of-variable', 'of-flag']);
});

test.each([
  ['{\n"redis": "redis://:hunter2@127.0.0.1",\n}', 'baton.config.json is not valid JSON at line 3'],
  ['{"reddis": "redis://:hunter2@127.0.0.1"}', 'The settings are redis, archive'],
])('a damaged baton.config.json is refused without being quoted: %j', async (content, cause) => {
  const cwd = scratchFolder();
  writeFileSync(join(cwd, 'baton.config.json'), content);
  const refused = await baton(['ls'], { cwd });
  expect(refused).toMatchObject(failure(2, cause));
  expect(refused.stderr).not.toContain('hunter2');
});

test('a Redis that is down, or a wrong password, is named without the password', async () => {
  const [dead, locked] = await Promise.all([startStandalone(), startStandalone({ args: ['--requirepass', 'other'] })]);
  await dead.kill();
  const at = ({ port }) => ['--redis', `redis://:hunter2@127.0.0.1:${port}`];
  const runs = await Promise.all([
    baton(['ls', ...at(dead)]),
    baton(['doctor', '--json', ...at(dead)]),
    baton(['worker', '--json', ...at(locked)]),
  ]);
  for (const [index, { code, stdout, stderr }] of runs.entries()) {
    expect(code).toBe(1);
    expect(stdout + stderr).toContain(`127.0.0.1:${(index < 2 ? dead : locked).port}`);
    expect(stdout + stderr).not.toContain('hunter2');
  }
});

test("a session's text never reaches the terminal as an escape sequence", async () => {
  const { baton, run } = await terminal();
  const text = 'x\u001b]0;title\u0007\u009b2J\u202e';
  const session = await baton.create({ id: text, project: text });
  const lease = await session.acquire();
  await lease.append([
    { type: 'user_input', content: text },
    { type: 'llm_response', content: [{ type: 'tool_use', id: 'c', name: text, input: text }] },
  ]);
  await lease.ask({ prompt: text });
  const commands = ['show', 'cat', 'search', 'messages', 'export', 'audit', 'tree'];
  const runs = await Promise.all([run('ls'), run('show', `${text}?`), ...commands.map((name) => run(name, text))]);
  for (const { stdout, stderr } of runs) {
    expect(stdout + stderr).toContain('\\u001b]0;title');
    expect(stdout + stderr).not.toMatch(/(?!\n)[\p{Cc}\u202e]/u);
  }
  expect(runs[3].stdout.split('\n', 1).map((line) => JSON.parse(line).event.id)).toEqual([text]);
});

test('a reader that leaves ends a listing quietly, and changes no outcome', async () => {
  const { baton, begin } = await terminal();
  await baton.create({ id: 'long', events: range(2_000).map((n) => note(`${n}`.repeat(200))) });
  for (const id of ['a', 'b']) await baton.create({ id });

  const cat = await begin('cat', 'long', '--follow');
  await cat.sees(/"seq":1,/);
  cat.child.stdout?.destroy();
  const [rm, doctor] = [await begin('rm', 'a', 'b'), await begin('doctor', '--archive', 'elsewhere')];
  for (const { child } of [rm, doctor]) child.stdout?.destroy();
  expect(await cat.done).toMatchObject({ code: 0, stderr: '' });
  expect(await rm.done).toMatchObject({ code: 0, stderr: '' });
  expect((await baton.list()).sessions.map(({ id }) => id)).toEqual(['long']);
  expect((await doctor.done).code).toBe(1);
});
