import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Redis } from 'ioredis';
import { expect, onTestFinished, test } from 'vitest';
import { restore, workOnce } from '../../../workers/index.js';
import { deploy } from '../../support/deployment.js';
import { forkFixture } from '../../support/processes.js';
import { scratchFolder, startStandalone } from '../../support/servers.js';
import { read, sharedRemote, write } from '../workspaces/hosts.js';

const texts = (items: { text: string }[]) => items.map((item) => item.text);

test('eight processes that write at once lose nothing', async () => {
  const { baton, env } = await deploy();
  const project = baton.project();
  expect(await project.memory.list()).toEqual([]);
  const names = [...'abcdefgh'];
  const writers = names.map((name) => forkFixture(new URL('add-memories.mjs', import.meta.url), { args: [name], env }));
  await Promise.all(writers.map((writer) => writer.next('ready', 50_000)));
  for (const writer of writers) writer.send('go');
  for (const writer of writers) expect((await writer.exited).code, writer.output()).toBe(0);

  expect(await project.memory.list()).toHaveLength(8 * 25 + 1);
  expect((await project.memory.search('learned'))[0].tags.sort()).toEqual(names);
  expect((await project.goal.get())?.totals).toEqual({ attempts: 8, tokens: 80, cost: 0 });
});

test("a host sees another's writes at once, archived or not, and no other project's", async () => {
  const { baton, join: joinHost } = await deploy({ redact: true });
  const [here, there] = [baton.project('web'), (await joinHost()).project('web')];
  const secret = await here.memory.add('Deploy with API_KEY=hunter2');
  expect(await there.memory.recall('deploy')).toEqual([{ ...secret, text: 'Deploy with API_KEY=[REDACTED:env]' }]);
  await here.memory.add('Deploy on Mondays');
  await workOnce(baton);
  expect(texts(await there.memory.related(secret.id))).toEqual(['Deploy on Mondays']);
  await expect(there.memory.forget({ containing: '' })).rejects.toMatchObject({ code: 'INVALID_INPUT' });
  expect(await there.memory.forget({ id: secret.id })).toEqual([secret]);
  expect(texts(await here.memory.list())).toEqual(['Deploy on Mondays']);
  expect(await baton.tenant('other').project('web').memory.list()).toEqual([]);
  await expect(here.goal.attempt({ outcome: 'failed' })).rejects.toMatchObject({ code: 'NOT_FOUND' });
  await here.prompts.save({ title: 'Review', text: 'Read it' });
  expect([await there.prompts.delete('review'), await here.prompts.delete('review')]).toEqual([true, false]);
});

test('a folder moves a project, says what it would change, and changes nothing when a file is bad', async () => {
  const { baton } = await deploy();
  const [source, target, folder] = [baton.project('a'), baton.project('b'), scratchFolder()];
  await source.configure({ publishTo: 'main', retention: { coldAfterMs: 5 } });
  await source.memory.add({ text: 'Use pnpm', tags: ['tools'] });
  await source.goal.set('Ship');
  await source.prompts.save({ title: 'Review', text: 'Read it' });
  await source.export(folder);
  await target.configure({ retention: { deleteAfterMs: 9 } });

  const changes = await target.import(folder, { dryRun: true });
  expect(changes.map(({ part, name }) => `${part} ${name}`)).toEqual([
    'setting publishTo',
    'setting retention',
    'memory Use pnpm',
    'goal Ship',
    'prompt Review',
  ]);
  expect(await target.memory.list()).toEqual([]);
  expect(await target.import(folder)).toEqual(changes);
  const all = (project) =>
    Promise.all([project.settings(), project.memory.list(), project.goal.get(), project.prompts.find()]);
  expect(await all(target)).toEqual(await all(source));
  expect(await target.import(folder)).toEqual([]);

  writeFileSync(join(folder, 'settings.json'), '{"publishTo":"moon"}');
  await expect(baton.project('c').import(folder)).rejects.toThrow('settings.json.publishTo');
  expect(await baton.project('c').memory.list()).toEqual([]);
});

test('all of it comes back from the archive, and a running host forgets what Redis lost', async () => {
  const server = await startStandalone();
  const admin = new Redis(server.url);
  onTestFinished(() => admin.disconnect());
  const { baton, join: joinHost } = await deploy({ redis: server.url });
  const { clone } = sharedRemote();
  const project = baton.project();
  await project.memory.add({ text: 'Use pnpm', type: 'convention' });
  await project.goal.set('Ship');
  await project.goal.attempt({ outcome: 'partial', progress: 30, cost: 1 });
  await project.prompts.save({ title: 'Review', text: 'Read it' });

  const session = await baton.create({ id: 's' });
  const lease = await session.acquire();
  const values = {
    todos: [{ id: '1', content: 'Build', status: 'pending' as const }],
    tasks: [{ id: 'a', title: 'A', status: 'pending' as const }],
    queue: [{ content: 'Next' }],
    director: { children: [] },
  };
  await lease.plan.write(
    { markdown: '# A', state: { status: 'executing' }, cursor: { currentSectionId: 'a' } },
    { values },
  );
  await lease.plan.write({ markdown: '# A\n# B' });
  await lease.coder.progress({ type: 'intent', intent: 'Ship' });
  const pasted = await lease.attach('pasted');
  write((await lease.workspace({ repository: clone('a') })).path, { 'new.txt': 'uncommitted' });
  await lease.release();

  const everything = (host) => {
    const [s, p] = [host.session('s'), host.project()];
    const own = [s.values(), s.plan(), s.attachments(), text(s.readAttachment(pasted)), s.workspace(), s.coder()];
    return Promise.all([...own, p.memory.list(), p.goal.get(), p.prompts.find()]);
  };
  const before = await everything(baton);
  expect(before.slice(0, 4)).toMatchObject([values, { cursorStale: true }, [pasted], 'pasted']);
  const loseRedis = async () => {
    await admin.flushall();
    const fresh = await joinHost();
    await restore(fresh);
    return fresh;
  };

  await workOnce(baton);
  await project.memory.add('Never archived');
  const fresh = await loseRedis();
  expect(await everything(fresh)).toEqual(before);
  // The log is as long again as the first host last saw it, but ends otherwise.
  const replacement = await fresh.project().memory.add('In its place');
  expect(texts(await project.memory.list())).toEqual(['In its place', 'Use pnpm']);
  await project.memory.forget({ id: replacement.id });

  await project.configure({ retention: { coldAfterMs: 0 } });
  await workOnce(baton);
  expect((await session.info()).cold).toBe(true);
  expect(await everything(baton)).toEqual(before);
  const last = await loseRedis();
  expect(await everything(last)).toEqual(before);
  const next = await last.session('s').acquire();
  expect(read((await next.workspace({ repository: clone('b') })).path, 'new.txt')).toBe('uncommitted');
  expect(await next.attach('more')).toMatchObject({ number: 2 });
  await next.release();
});

test('hosts that change different settings at once lose none', async () => {
  const { baton, join: joinHost } = await deploy();
  const changes = [{ maxDelegationDepth: 1 }, { maxDelegationWidth: 2 }, { maxInterventionDepth: 3 }];
  const hosts = await Promise.all(changes.map(() => joinHost()));
  await Promise.all(hosts.map((host, index) => host.project().configure(changes[index])));
  expect(await baton.project().settings()).toMatchObject(Object.assign({}, ...changes));
});
