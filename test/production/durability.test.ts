import { describe, expect, onTestFinished, test } from 'vitest';
import { startWorkers } from '../../workers/index.js';
import { deploy, eventsOf } from '../support/deployment.js';
import { startProxy } from '../support/proxy.js';
import { says } from '../support/redis-node.js';
import { slowTests, startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';

const note = { type: 'note' };
const actor = { kind: 'user', id: 'ana' } as const;
const withFile = (policy: string) => ['--appendonly', 'yes', '--appendfsync', policy];

async function startPair(flavour) {
  const primary = await startStandalone({ flavour });
  const replica = await startStandalone({ flavour, args: ['--replicaof', '127.0.0.1', String(primary.port)] });
  await until(() => says(primary, 'state=online', 'INFO', 'replication'));
  return { primary, replica };
}

test.each([
  ['replicated', [], /needs a replica/],
  ['fsync', [], /needs "appendonly yes"/],
  ['fsync', withFile('no'), /needs "appendfsync always"/],
] as const)('%s is refused at connect on a server with %j', async (durability, args, message) => {
  const { url } = await startStandalone({ args: [...args] });
  await expect(deploy({ redis: url, durability })).rejects.toMatchObject({
    code: 'INVALID_INPUT',
    message: expect.stringMatching(message),
  });
});

test('a connection that is cut while the settings are read does not make the server seem unfit', async () => {
  const proxy = await startProxy((await startStandalone({ args: withFile('always') })).url);
  const cut = proxy.dropNextReply('appendfsync');
  const { baton } = await deploy({ redis: proxy.url, durability: 'fsync' });
  await cut;
  expect(await (await baton.create()).append(note)).toMatchObject({ lastSeq: 2 });
});

describe.each(slowTests ? ['redis7', 'redis8', 'valkey'] : ['default'])('replicated, on %s', (flavour) => {
  test('a frozen replica holds back appends, input, leases and handoffs', async () => {
    const { primary, replica } = await startPair(flavour);
    const { baton, join } = await deploy({ redis: primary.url, durability: 'replicated', timeoutMs: 60_000 });
    const [leased, sent, free, handed] = await Promise.all([1, 2, 3, 4].map(() => baton.create()));
    const lease = await leased.acquire({ ttlMs: 600_000 });
    // Each on a connection of its own, since a wait stalls whatever is behind it.
    const [second, third, observer] = await Promise.all([join(), join(), join({ durability: 'primary' })]);
    await replica.kill('SIGSTOP');

    let answered = 0;
    const calls = [
      lease.append(note),
      free.acquire({ ttlMs: 600_000 }),
      second.session(sent.id).send(note),
      third.session(handed.id).handoff({ expectedOwnerVersion: 0, to: { actor } }),
    ].map((call) => call.then(() => answered++));
    await until(() => says(primary, 'blocked_clients:4', 'INFO', 'clients'));
    expect((await observer.session(handed.id).info()).ownerVersion).toBe(1);
    expect(answered).toBe(0);
    await replica.kill('SIGCONT');
    await Promise.all(calls);

    await replica.client().replicaof('NO', 'ONE');
    const promoted = await join({ redis: replica.url, durability: 'primary' });
    const infos = await Promise.all([leased, sent, free, handed].map(({ id }) => promoted.session(id).info()));
    expect(infos).toMatchObject([{ lastSeq: 3 }, { pendingInput: true }, { holder: baton.host }, { ownerVersion: 1 }]);
    // The hosts need a replica again to give up their leases.
    await replica.client().replicaof('127.0.0.1', primary.port);
  });

  test('a write that no replica confirms is an unknown outcome, even when it is answered from its receipt', async () => {
    const { primary, replica } = await startPair(flavour);
    const proxy = await startProxy(primary.url);
    const { baton, join } = await deploy({ redis: primary.url, durability: 'replicated' });
    const session = await baton.create();
    const hasty = (await join({ redis: proxy.url, timeoutMs: 1_500 })).session(session.id);
    await hasty.send(note);
    await replica.kill('SIGSTOP');

    void proxy.dropNextReply('"note"');
    await expect(hasty.send(note, { idempotencyKey: 'once' })).rejects.toMatchObject({ code: 'OUTCOME_UNKNOWN' });
    await replica.kill('SIGCONT');
    expect(await session.send(note, { idempotencyKey: 'once' })).toEqual({ firstSeq: 3, lastSeq: 3 });
    expect(await eventsOf(session)).toHaveLength(2);
  });
});

async function survivesKill(server) {
  const { baton } = await deploy({ redis: server.url, durability: 'fsync' });
  const session = await baton.create();
  const lease = await session.acquire({ ttlMs: 600_000 });
  await lease.append(note);
  await server.restart();
  expect(await lease.append(note)).toEqual({ firstSeq: 4, lastSeq: 4 });
}

test('fsync: appends and the lease outlive a SIGKILL of Redis', async () => {
  await survivesKill(await startStandalone({ args: withFile('always') }));
});

test.runIf(slowTests)('fsync under everysec is refused on Redis 7.0, and waits for the file on Redis 8', async () => {
  const old = await startStandalone({ flavour: 'redis7', args: withFile('everysec') });
  await expect(deploy({ redis: old.url, durability: 'fsync' })).rejects.toMatchObject({ code: 'INVALID_INPUT' });
  const server = await startStandalone({ flavour: 'redis8', args: withFile('everysec') });
  await survivesKill(server);
  expect(await server.client().info('commandstats')).toContain('cmdstat_waitaof');
});

test('archived() waits for the files, and does not wait for the flush interval', async () => {
  const { baton } = await deploy();
  const session = await baton.create();
  const { lastSeq } = await (await session.acquire()).append(note);
  await expect(session.archived(lastSeq, { timeoutMs: 50 })).rejects.toMatchObject({ code: 'UNAVAILABLE', actual: 0 });
  await expect(session.archived(lastSeq + 1)).rejects.toMatchObject({ code: 'INVALID_INPUT' });

  onTestFinished(startWorkers(baton, { only: ['archiver'], flushMs: 3_600_000 }).close);
  await session.archived(lastSeq);
  expect(await session.verify()).toMatchObject({ records: lastSeq, problems: [] });
});
