// The commands that read and change sessions.
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { codeOf, input } from '../core/shorthand.js';
import { eventsOf } from '../support/deployment.js';
import { until } from '../support/until.js';
import { baton as command, failure, fixture, terminal } from './support.js';

const linesOf = (text: string) => text.trimEnd().split('\n');

test('ls, show and cat give what the library does', async () => {
  const { baton, run } = await terminal();
  const old = await baton.create({ id: 'old', project: 'web', events: [input('Fix it'), input('Now')] });
  await baton.create({ id: 'new' });
  const [table, page, shown, cat] = await Promise.all([
    run('ls', '--project', 'web', '--since', '1h'),
    run('ls', '--limit', '1', '--json'),
    run('show', 'old', '--json'),
    run('cat', 'old', '--after', '2', '--types', 'user_input'),
  ]);
  expect(linesOf(table.stdout)).toEqual([
    expect.stringMatching(/^ID +PROJECT +STATUS/),
    expect.stringMatching(/^old +web +idle .* Fix it$/),
  ]);
  expect(page.json).toEqual([await baton.session('new').info()]);
  expect((await run('ls', '--json', '--cursor', JSON.parse(page.stderr).cursor)).json).toMatchObject([{ id: 'old' }]);
  expect(shown.json).toEqual(await old.info());
  expect(JSON.parse(cat.stdout)).toMatchObject({ seq: 3, event: input('Now') });
});

test('send takes words, stdin or an event, and cat -f shows them until Ctrl-C', async () => {
  const { baton, env, run, begin } = await terminal();
  expect(await run('send', 'a', '--create', '--event', '{"type":"baton.x"}')).toMatchObject(failure(2, 'reserved'));
  expect(await codeOf(baton.session('a').info())).toBe('NOT_FOUND');

  expect((await run('send', 'a', 'two', 'words', '--create')).stdout).toBe('Sent to a as seq 2.\n');
  const follower = await begin('cat', 'a', '-f');
  await command(['send', 'a', '--pool', 'chat'], { env, input: '\uFEFFpiped\nin\r\n' });
  expect((await run('send', 'a', '--event', '{"type":"ci"}', '--json')).json).toEqual({ firstSeq: 4, lastSeq: 4 });
  expect(await eventsOf(baton.session('a'))).toEqual([input('two words'), input('piped\nin'), { type: 'ci' }]);
  expect(await baton.session('a').info()).toMatchObject({ pool: 'chat' });

  await follower.sees(/"type":"ci"/);
  follower.child.kill('SIGINT');
  expect(await follower.done).toMatchObject({ code: 0, stderr: '' });
});

test('handoff reaches a host that `hosts` lists, and Ctrl-C withdraws one that waits', async () => {
  const { baton, join, run, begin } = await terminal();
  const session = await baton.create({ id: 'a' });
  const waiting = await begin('handoff', 'a', '--to-pool', 'gpu', '--timeout', '10m');
  await until(async () => (await session.info()).status === 'locked');
  waiting.child.kill('SIGINT');
  expect(await waiting.done).toMatchObject(failure(1, 'HANDOFF_REJECTED'));
  expect(await session.info()).toMatchObject({ status: 'idle', ownerVersion: 0 });

  (await join({ host: 'pod-1' })).serve({ pool: 'gpu' }, async (lease) => {
    for await (const _ of lease.inbox({ follow: true }));
  });
  expect((await run('handoff', 'a', '--to-pool', 'gpu', '--json')).json).toEqual({ ownerVersion: 1 });
  await until(async () => (await baton.hosts()).some(({ sessions }) => sessions.length > 0));
  const [hosts, stale] = await Promise.all([
    run('hosts'),
    run('handoff', 'a', '--to-actor', 'ada', '--expected-owner-version', '0'),
  ]);
  expect(hosts.stdout).toMatch(/^pod-1 +gpu +\d+ +1 +a$/m);
  expect(stale).toMatchObject(failure(1, 'VERSION_CONFLICT'));
});

test('rm deletes nothing on a slip in one id, nor a session on hold', async () => {
  const { baton, run } = await terminal();
  for (const id of ['a', 'b']) await baton.create({ id });
  const [slip] = await Promise.all([run('rm', 'b', 'typo'), run('hold', 'a')]);
  expect(slip).toMatchObject(failure(1, '"typo" does not exist'));
  expect(await run('rm', 'a')).toMatchObject(failure(1, 'on hold'));
  await run('hold', 'a', '--lift');
  expect((await run('rm', 'a', 'b', '--json')).json).toEqual({ deleted: ['a', 'b'] });
  expect((await baton.list()).sessions).toEqual([]);
});

test('messages, search, export, audit and annotate read a transcript', async () => {
  const { baton, cwd, run } = await terminal();
  const session = await baton.import(fixture('codex.jsonl'), { id: 'a' });
  const [messages, shown, found, audit, original, absent] = await Promise.all([
    run('messages', 'a', '--format', 'openai', '--json'),
    run('messages', 'a', '--format', 'ai-sdk-ui', '--json'),
    run('search', 'CAFÉ', '--types', 'user_input'),
    run('audit', 'a', '--json'),
    run('export', 'a', '--format', 'original'),
    run('export', 'nope', '--out', 'nope.md'),
    run('export', 'a', '--out', 'a.html'),
  ]);
  expect(messages.json).toEqual(await session.messages({ format: 'openai' }));
  expect(shown.json).toEqual(await session.messages({ format: 'ai-sdk-ui' }));
  expect(found.stdout).toBe('a:6  user_input  Fix the café build\n');
  expect(audit.json).toMatchObject({
    verified: { problems: [] },
    entries: [{ name: 'shell', isError: true }, { name: 'apply_patch' }],
  });
  const records = (text: string) => linesOf(text).map((line) => JSON.parse(line));
  expect(records(original.stdout)).toEqual(records(readFileSync(fixture('codex.jsonl'), 'utf8')));
  expect(absent).toMatchObject(failure(1, 'NOT_FOUND'));
  expect(readdirSync(cwd)).toEqual(['a.html']);
  expect(readFileSync(join(cwd, 'a.html'), 'utf8')).toMatch(/^<!doctype html>/i);
  expect(statSync(join(cwd, 'a.html')).mode & 0o777).toBe(0o600);

  const { id } = (await run('annotate', 'a', 'wrong', 'file', '--seq', '6', '--author', 'ada', '--json')).json;
  await run('annotate', 'a', '--resolve', id);
  expect((await run('annotate', 'a')).stdout).toMatch(/ 6 +ada +resolved +wrong file\n$/);
});

test('checkpoints, fork and rewind go back, with the files', async () => {
  const { baton, cwd, run } = await terminal();
  const session = await baton.create({ id: 'a' });
  const lease = await session.acquire({ pool: 'coders' });
  await lease.append(input('first'));
  const { index } = await lease.checkpoint({ preview: 'second' });
  await lease.append([
    input('second'),
    { type: 'file_snapshot', files: [{ path: 'x.txt', action: 'modified', before: 'before', after: 'after' }] },
  ]);
  await lease.release({ requeue: true });
  writeFileSync(join(cwd, 'x.txt'), 'after');

  const rewind = ['rewind', 'a', '--to', String(index), '--folder', '.'];
  const [listed, dry] = await Promise.all([
    run('checkpoints', 'a'),
    run(...rewind, '--dry-run'),
    run('fork', 'a', '--checkpoint', String(index), '--id', 'b'),
  ]);
  expect(listed.stdout).toMatch(/ second\n$/);
  expect(dry.stdout).toBe(`Would rewind a to checkpoint ${index}.\n  would put back x.txt\n`);
  expect(readFileSync(join(cwd, 'x.txt'), 'utf8')).toBe('after');

  expect((await run(...rewind)).code).toBe(0);
  expect(readFileSync(join(cwd, 'x.txt'), 'utf8')).toBe('before');
  for (const each of [session, baton.session('b')])
    expect(JSON.stringify((await each.messages()).messages)).toMatch(/^(?!.*second).*first/);
  expect(await baton.offers()).toMatchObject([{ session: 'a' }]);
});

test('tree, answer, cancel and archive supervise a family', async () => {
  const { baton, run } = await terminal();
  const lease = await (await baton.create({ id: 'lead' })).acquire();
  const [asker, slow] = [await lease.spawn({ name: 'asker' }), await lease.spawn({ name: 'slow' })];
  await (await asker.acquire()).ask({ prompt: 'Deploy?', choices: ['yes', 'no'] });

  const [tree, waiting, wrong, early] = await Promise.all([
    run('tree', 'lead'),
    run('ls', '--waiting'),
    run('answer', asker.id, 'maybe'),
    run('archive', slow.id),
  ]);
  expect(tree.stdout).toMatch(/^lead .*\n├─ ~asker +awaiting_hitl .* Deploy\?\n└─ ~slow /m);
  expect(waiting.stdout).toMatch(/^lead~asker +yes, no +- +Deploy\?$/m);
  expect([wrong, early]).toMatchObject([failure(2, 'yes'), failure(1, 'INVALID_TRANSITION')]);

  const [answered] = await Promise.all([run('answer', asker.id, 'yes'), run('cancel', slow.id)]);
  expect(answered.stdout).toBe('Answered "Deploy?" with yes.\n');
  expect((await asker.info()).question).toBeFalsy();
  expect((await run('archive', slow.id)).stdout).toBe('lead~slow is now archived.\n');
  expect((await run('unarchive', slow.id)).stdout).toBe('lead~slow is now failed.\n');
});

test('an empty file, as a failed export leaves, does not wipe a plan', async () => {
  const { baton, cwd, run } = await terminal();
  const session = await baton.create({ id: 'a' });
  const lease = await session.acquire();
  await lease.plan.write({ markdown: '# Ship' });
  await lease.release();
  writeFileSync(join(cwd, 'plan.md'), '');
  expect(await run('plan', 'import', 'a', 'plan.md')).toMatchObject(failure(1, 'plan.md is empty'));
  expect(await session.plan()).toMatchObject({ markdown: '# Ship' });
});
