import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { startTestFleet } from '../../src/testing/index.js';
import { forkFixture } from '../support/processes.js';
import { scratchFolder, startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';

/** A program with a temporary folder of its own, and variables that the kit must not read. */
function program(ending: string) {
  const folder = scratchFolder();
  const env = { TMPDIR: folder, BATON_REDIS_URL: 'not a URL', BATON_ARCHIVE: `${folder}/unused`, BATON_NO_DOCKER: '1' };
  return { folder, child: forkFixture(new URL('own-redis.mjs', import.meta.url), { args: [ending], env }) };
}

/** The processes that have not ended, each with its parent. */
const processes = () =>
  execFileSync('ps', ['-A', '-o', 'pid=,ppid=,stat='], { encoding: 'utf8' })
    .trim()
    .split('\n')
    .map((line) => line.trim().split(/\s+/))
    .flatMap(([pid, parent, state]) => (state.startsWith('Z') ? [] : [{ pid: Number(pid), parent: Number(parent) }]));

test.for(['closed', 'killed'])('a fleet whose process is %s leaves no process and no folder', async (ending) => {
  const { folder, child } = program(ending);
  await child.next('ready', 50_000);
  const started = processes().flatMap(({ pid, parent }) => (parent === child.pid ? [pid] : []));
  expect([started.length > 0, readdirSync(folder).length]).toEqual([true, 1]);
  if (ending === 'killed') child.signal('SIGKILL');
  else child.send('close');
  expect((await child.exited).code, child.output()).toBe(ending === 'killed' ? null : 0);
  expect(child.output()).toBe('completed\n');
  await until(() => readdirSync(folder).length === 0 && !processes().some(({ pid }) => started.includes(pid)));
});

test('dead hosts keep no process alive', async () => {
  const { folder, child } = program('crashes');
  expect((await child.exited).code, child.output()).toBe(0);
  expect(child.output()).toMatch(/^\d+ crashes\n$/);
  expect(readdirSync(folder)).toEqual([]);
});

test('on a Redis that is given, fleets do not meet, and remove only their own keys', async () => {
  const node = await startStandalone();
  await node.client().set('mine', 'kept');
  const [one, other] = [await startTestFleet({ redis: node.url }), await startTestFleet({ redis: node.url })];
  await one.baton.create({ id: 's' });
  await other.baton.create({ id: 's' });
  await Promise.all([one.close(), other.close()]);
  expect(await node.client().keys('*')).toEqual(['mine']);
});

test('a fleet cannot be pointed at an archive or a namespace', async () => {
  for (const options of [{ archive: scratchFolder() }, { namespace: 'baton' }])
    await expect(startTestFleet(options as object)).rejects.toMatchObject({ code: 'INVALID_INPUT' });
});
