import { readFileSync } from 'node:fs';
import { join as joinPath } from 'node:path';
import { Redis } from 'ioredis';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Baton } from '../../src/api/baton.js';
import { examine } from '../../src/api/operations.js';
import { restore, workOnce } from '../../workers/index.js';
import { deploy, eventsOf } from '../support/deployment.js';
import { oneSlotOnly, refuse, startRewriter } from '../support/managed.js';
import { scratchFolder, slowTests, startShardedProxy, startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';
import { liveOneSession, recordLog } from './support.js';

let server;
beforeAll(async () => {
  server = await startStandalone({ args: ['--databases', '1'] });
});

describe('shards behind one address', () => {
  test('everything runs, also under names with braces, with a note that a rollback would go unseen', async () => {
    const { lines, logger } = recordLog();
    const deployment = await deploy({ redis: (await startShardedProxy()).url, tenant: '{a}', host: 'b}', logger });
    expect(lines.map((line) => JSON.parse(line))).toMatchObject([
      { level: 30, msg: expect.stringContaining('no replication id') },
    ]);
    await liveOneSession({ ...deployment, join: () => deployment.join({ host: undefined }) }, 'c{d}%7B');
    expect((await deployment.baton.list()).sessions).toMatchObject([{ id: 'c{d}%7B' }]);
  });

  test('the stand-in fails a script that touches a key which it has not declared', async () => {
    const client = new Redis((await startShardedProxy()).url);
    onTestFinished(() => client.disconnect());
    const script = "#!lua\nreturn redis.call('EXISTS', '{a}1', '{a}2')";
    expect(await client.eval(script, 2, '{a}1', '{a}2')).toBe(0);
    await expect(client.eval(script, 1, '{a}1')).rejects.toThrow('undeclared key {a}2');
  });

  test('no key or channel has braces beside its tag, and each subscription is published to', async () => {
    const published = new Set();
    const monitor = await server.client().monitor();
    onTestFinished(() => monitor.disconnect());
    monitor.on('monitor', (_, [name, channel]) => name === 'SPUBLISH' && published.add(channel));
    const { baton, namespace } = await deploy({ redis: server.url, tenant: '{a}' });
    const subscribed = async (topic: string) => {
      const list = () => server.client().pubsub('SHARDCHANNELS', `${namespace}*:${topic}:*`);
      return until(async () => (await list()).length > 0 && list());
    };
    await baton.pool('{p}').configure({ maxRunning: 1 });
    const session = await baton.create({ id: '{b}%7D', tags: { '{c}': '{d}' } });
    const lease = await session.acquire();
    const followed = session.read({ follow: true, types: ['note'], limit: 1 }).next();
    const changed = baton
      .changes({ follow: true, kinds: ['updated'] })
      [Symbol.asyncIterator]()
      .next();
    const [[log], changes] = [await subscribed('log'), await subscribed('changes')];
    await workOnce(baton, { only: ['archiver'] });
    await lease.append({ type: 'note' }, { idempotencyKey: '{e}' });
    await session.update({ title: 'new' });
    await Promise.all([followed, changed]);
    await until(() => published.has(log) && changes.some((channel) => published.has(channel)));
    await workOnce(baton, { only: ['archiver'] });
    const { archivedSeq, lastSeq } = await session.info();
    expect(archivedSeq).toBe(lastSeq);
    const names = [...(await server.client().keys(`${namespace}*`)), ...published];
    expect(names.filter((name) => !/^[^{}]*\{\w+\}[^{}]*$/.test(name))).toEqual([]);
  });

  test.runIf(slowTests)(
    'archived records that it loses unseen stay as a branch, and a restore brings them back',
    async () => {
      const { url } = await startShardedProxy(['--enable-debug-command', 'yes']);
      const admin = new Redis(url);
      onTestFinished(() => admin.disconnect());
      const { baton, join } = await deploy({ redis: url });
      const send = async (through, id, type) => {
        await (await through.open({ id })).send({ type });
        expect((await workOnce(through, { only: ['archiver', 'compaction'] })).failures).toEqual([]);
      };
      for (const id of ['goes-on', 'rests']) await send(baton, id, 'kept');
      await admin.save();
      for (const id of ['goes-on', 'rests']) await send(baton, id, 'lost');
      await admin.debug('RELOAD', 'NOSAVE');

      const after = await join();
      await send(after, 'goes-on', 'new');
      expect(await eventsOf(after.session('goes-on'))).toEqual([{ type: 'kept' }, { type: 'new' }]);
      expect(await eventsOf(after.session('rests'))).toEqual([{ type: 'kept' }]);
      const { problems, branches } = await after.verify();
      expect(problems).toEqual([]);
      expect(branches.map(({ session }) => session).sort()).toEqual(['goes-on', 'rests']);

      await admin.flushall();
      await restore(after);
      expect(await eventsOf(after.session('rests'))).toEqual([{ type: 'kept' }, { type: 'lost' }]);
    },
  );

  test('a database that gains shards fails one call, which stores nothing', async () => {
    let sharded = false;
    const proxy = await startRewriter(server, (...given) => (sharded ? oneSlotOnly(...given) : undefined));
    const { baton } = await deploy({ redis: proxy.url });
    const session = await baton.create({ id: 'a' });
    await (await session.acquire()).release();
    sharded = true;
    await expect(baton.list()).rejects.toMatchObject({
      code: 'UNAVAILABLE',
      message: expect.stringContaining('gained shards'),
    });
    await (await session.acquire()).append({ type: 'note' });
    expect((await baton.list()).sessions).toHaveLength(1);
  });
});

test('a stalled call is sent again after the server has announced a move', async () => {
  const silent = new Set();
  const rewrite = ([, option], client) => {
    if (silent.has(client)) return ['BLPOP', 'nothing', '0'];
    return option === 'MAINT_NOTIFICATIONS' ? ['PING'] : undefined;
  };
  const [from, to] = [await startRewriter(server, rewrite), await startRewriter(server, rewrite)];
  const { baton } = await deploy({ redis: from.url, timeoutMs: 4_000 });
  const lease = await (await baton.create()).acquire();
  const address = `127.0.0.1:${to.port}`;
  for (const client of from.clients)
    client.write(`>4\r\n$6\r\nMOVING\r\n:1\r\n:15\r\n$${address.length}\r\n${address}\r\n`);
  for (let round = 0; round < 10; round++) await lease.append({ type: 'note' });
  expect(to.clients.size).toBe(0);
  for (const client of from.clients) silent.add(client);
  await lease.append({ type: 'note' });
  expect(await eventsOf(lease.session)).toHaveLength(11);
});

test('a connection whose SELECT is refused later does not go on in database 0', async () => {
  const own = await startStandalone();
  let busy = false;
  // As while a long script runs, which is also when a stalled connection is replaced.
  const proxy = await startRewriter(own, ([name]) =>
    name === 'SELECT' && busy ? refuse('BUSY Redis is busy running a script.') : undefined,
  );
  const { baton } = await deploy({ redis: `${proxy.url}/5` });
  await baton.create({ id: 'a' });
  const bullmq = Baton.runtimeOf(baton).store.topology.client();
  const errors: string[] = [];
  bullmq.on('error', ({ message }) => errors.push(message));
  onTestFinished(() => bullmq.disconnect());
  await bullmq.ping();

  busy = true;
  for (const client of proxy.clients) client.destroy();
  const calls = Promise.all([baton.list(), bullmq.set('job', '')]);
  await until(() => errors.some((message) => message.startsWith('BUSY')));
  busy = false;
  expect((await calls)[0].sessions).toMatchObject([{ id: 'a' }]);
  expect(await own.client().keys('*')).toEqual([]);
});

describe('connect', () => {
  /** A server without CONFIG, whose INFO has these lines. */
  async function saying(...lines: string[]) {
    const proxy = await startRewriter(server, ([name]) => {
      if (name === 'CONFIG') return refuse("ERR unknown command 'config'");
      return name === 'INFO' ? ['ECHO', `${lines.join('\r\n')}\r\n`] : undefined;
    });
    return proxy.url;
  }

  test.each([
    [['maxmemory_policy:noeviction'], undefined],
    [['maxmemory_policy:allkeys-lru', 'maxmemory:0'], undefined],
    [['maxmemory_policy:volatile-lru'], 'stored twice'],
    [['maxmemory_policy:volatile-ttl', 'maxmemory:1000'], 'stored twice'],
    [['role:master'], 'does not say whether it evicts'],
  ])('with %j warns of: %s', async (info, warning) => {
    const { lines, logger } = recordLog();
    await deploy({ redis: await saying(...info), logger });
    expect(lines).toEqual(warning ? [expect.stringContaining(warning)] : []);
  });

  test.each([
    ['lacks it', ['--rename-command', 'SPUBLISH', '', '--rename-command', 'SSUBSCRIBE', '']],
    ['denies the channels', ['--user', 'default', 'on', 'nopass', '~*', 'resetchannels', '+@all']],
  ])('warns of a server without sharded pub/sub, on which all goes on by polling: it %s', async (_, args) => {
    const { lines, logger } = recordLog();
    const deployment = await deploy({ redis: (await startStandalone({ args })).url, logger });
    expect(lines).toEqual([expect.stringContaining('refuses sharded pub/sub')]);
    if (slowTests) await liveOneSession(deployment);
  });

  test('refuses a policy that evicts sessions when INFO shows no limit', async () => {
    await expect(deploy({ redis: await saying('maxmemory_policy:allkeys-lru') })).rejects.toMatchObject({
      reason: 'eviction',
    });
  });

  test('refuses a database that the server lacks, and warns a deployment that has begun in database 0', async () => {
    const refusal = { reason: 'database', message: expect.stringContaining('database 5') };
    await expect(deploy({ redis: `${server.url}/5` })).rejects.toMatchObject(refusal);
    const { lines, logger } = recordLog();
    const { baton, join } = await deploy({ redis: server.url });
    await baton.create({ id: 'a' });
    expect((await (await join({ redis: `${server.url}/5`, logger })).list()).sessions).toHaveLength(1);
    expect(lines).toEqual([expect.stringContaining('is in database 0')]);
  });

  test('refuses a user who may not select the database that has the deployment', async () => {
    const own = await startStandalone({ args: ['--user', 'weak', 'on', '>weak', '~*', '&*', '+@all', '-select'] });
    const { join } = await deploy({ redis: `${own.url}/5` });
    await expect(join({ redis: `${own.url.replace('//', '//weak:weak@')}/5` })).rejects.toMatchObject({
      reason: 'database',
    });
    expect(await own.client().keys('*')).toEqual([]);
  });

  test('refuses a replica, or warns when there is a deployment to read, and refuses a level whose wait is denied', async () => {
    const replica = await startStandalone({ args: ['--replicaof', '127.0.0.1', String(server.port)] });
    const { baton, join, archive, namespace } = await deploy({ redis: server.url });
    await baton.create({ id: 'a' });
    await until(async () => (await replica.client().keys(`${namespace}*s:default/a`)).length > 0);

    await expect(deploy({ redis: replica.url })).rejects.toMatchObject({ reason: 'replica' });
    const { lines, logger } = recordLog();
    expect(await (await join({ redis: replica.url, logger })).session('a').info()).toMatchObject({ lastSeq: 1 });
    expect(lines).toEqual([expect.stringContaining('is a replica')]);
    expect(await examine({ redis: replica.url, archive, namespace })).toContainEqual(
      expect.objectContaining({ check: 'redis', level: 'error', message: expect.stringContaining('is a replica') }),
    );
    // As when a primary is demoted while a host connects to it, which is worth another try.
    await expect(join({ redis: replica.url, durability: 'replicated' })).rejects.toMatchObject({
      code: 'UNAVAILABLE',
      reason: 'replica',
    });

    const denying = await startRewriter(server, ([name]) => (name === 'WAIT' ? refuse('ERR not allowed') : undefined));
    await expect(join({ redis: denying.url, durability: 'replicated' })).rejects.toThrow("'replicated' needs WAIT");
    expect(await examine({ redis: denying.url, archive, namespace, durability: 'replicated' })).toContainEqual(
      expect.objectContaining({ level: 'error', message: expect.stringContaining("'replicated' needs WAIT") }),
    );
    // WAIT also counts the replicas that INFO does not show.
    await (await join({ redis: await saying('role:master'), durability: 'replicated' })).create();
    await replica.stop();
  });

  test('refuses a wrong namespace over a used archive, and restores a lost Redis under a new one', async () => {
    const archive = scratchFolder();
    const { baton, join, namespace } = await deploy({ redis: server.url, archive });
    await baton.create({ id: 'a' });
    await workOnce(baton, { only: ['archiver'] });
    await expect(join({ namespace: 'mistyped' })).rejects.toMatchObject({
      code: 'INVALID_INPUT',
      reason: 'wrong_namespace',
      message: expect.stringContaining(namespace),
    });
    expect(await examine({ redis: server.url, archive, namespace: 'mistyped' })).toContainEqual(
      expect.objectContaining({ level: 'error', message: expect.stringContaining(namespace) }),
    );
    expect(await server.client().keys('mistyped*')).toEqual([]);

    await server.client().flushall();
    expect(await restore(await join({ namespace: 'moved' }))).toMatchObject({ sessions: 1 });
    expect(JSON.parse(readFileSync(joinPath(archive, 'baton.json'), 'utf8')).namespace).toBe('moved');
    await expect(join()).rejects.toMatchObject({ reason: 'wrong_namespace' });
  });
});
