// An outage of Redis, a replica or the archive, or a restore, never counts against a session.
import { once } from 'node:events';
import { renameSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { BatonSession } from '../../src/adapters/openai-agents/index.js';
import { Baton } from '../../src/api/baton.js';
import { restore, startWorkers, workOnce } from '../../workers/index.js';
import { input, mortalLease } from '../core/shorthand.js';
import { collect, deploy, eventsOf } from '../support/deployment.js';
import { startProxy } from '../support/proxy.js';
import { says } from '../support/redis-node.js';
import { startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';
import { answerAs } from './rig.js';

const DURABLE = ['--appendonly', 'yes', '--appendfsync', 'always'];
const lifecycle = (orphanAfterMs: number) => ({
  name: 'job',
  initial: 'running',
  states: { running: ['done'], done: [] },
  orphanAfterMs,
});
const ofType = (session, type: string) => collect(session.read({ types: [type] }));
/** Resolves the session's failure, if it has one once it is either answered or given up. */
const outcomeOf = async (session) =>
  (await until(() => session.info().then((info) => (info.failure || !info.pendingInput) && info))).failure;

test.each([
  ['is stopped', (node) => node.kill('SIGSTOP'), (node) => node.kill('SIGCONT')],
  ['is killed and restarted', (node) => node.kill(), (node) => node.restart()],
])('a lease that ends while Redis %s is no crash', async (_, begin, end) => {
  const node = await startStandalone({ args: DURABLE });
  const { baton } = await deploy({ redis: node.url });
  const session = await baton.create();
  const leases = [];
  baton.serve({ pool: 'chat', ttlMs: 2_000, maxAttempts: 1 }, async (lease) => {
    if (leases.push(lease) === 1) await once(lease.signal, 'abort');
    await answerAs('next')(lease);
  });
  await session.send(input('hi'), { pool: 'chat' });
  await until(() => leases.length);
  await begin(node);
  await until(() => leases[0].signal.aborted);
  await end(node);
  expect(await outcomeOf(session)).toBeUndefined();
});

test('claims that no replica confirms are no attempts', async () => {
  const primary = await startStandalone();
  const replica = await startStandalone({ args: ['--replicaof', '127.0.0.1', String(primary.port)] });
  await until(() => says(primary, 'state=online', 'INFO', 'replication'));
  const { baton, join } = await deploy({ redis: primary.url });
  const host = await join({ durability: 'replicated', timeoutMs: 400 });
  const session = await baton.create();
  await replica.kill('SIGSTOP');
  await session.send(input('hi'), { pool: 'chat' });
  host.serve({ pool: 'chat', ttlMs: 1_000, maxAttempts: 1 }, answerAs('host'));
  await until(async () => (await ofType(session, 'baton.acquired')).length >= 2 || (await session.info()).failure);
  await replica.kill('SIGCONT');
  expect(await outcomeOf(session)).toBeUndefined();
});

test('an archive that is away fails no session, even when the handler wraps the error', async () => {
  const { baton, archive } = await deploy();
  const session = await baton.create({ events: [input('earlier')] });
  await workOnce(baton);
  baton.serve({ pool: 'chat', maxAttempts: 1 }, async (lease) => {
    await lease.session.messages().catch((cause) => Promise.reject(new Error('no history', { cause })));
    await answerAs('host')(lease);
  });
  renameSync(String(archive), `${archive}.away`);
  const { lastSeq } = await session.send(input('hi'), { pool: 'chat' });
  await until(() => session.info().then((info) => info.failure || info.lastSeq >= lastSeq + 6));
  renameSync(`${archive}.away`, String(archive));
  expect(await outcomeOf(session)).toBeUndefined();
});

test("an orphan's time starts again when the reaper can reach Redis again", async () => {
  const node = await startStandalone();
  const proxy = await startProxy(node.url);
  onTestFinished(proxy.stop);
  const { baton, join } = await deploy({ redis: node.url });
  const worker = await join({ redis: proxy.url });
  const session = await baton.create({ lifecycle: lifecycle(1_500) });
  await (await mortalLease(session)).expire();
  const expired = Date.now();
  await until(() => Date.now() > expired + 1_500);
  const cut = proxy.dropNextReply();
  const back = Date.now();
  onTestFinished(startWorkers(worker, { only: ['reaper'] }).close);
  await cut;
  const [failed] = await until(
    async () => (await ofType(session, 'baton.failed')).length && ofType(session, 'baton.failed'),
  );
  expect(Date.parse(failed.ts)).toBeGreaterThanOrEqual(back + 1_490);
});

test('a restored orphan has all its time, and its lost lease is no crash', async () => {
  const node = await startStandalone();
  const { baton, join } = await deploy({ redis: node.url });
  const session = await baton.create({ lifecycle: lifecycle(3_000) });
  await session.send(input('hi'));
  await session.acquire({ onBehalfOf: 'gone', pool: 'chat' });
  await workOnce(baton);
  await node.client().flushall();
  await restore(baton);
  const restored = Date.now();
  await until(() => Date.now() > restored + 3_000);

  const fresh = await join();
  await workOnce(fresh, { only: ['reaper'] });
  fresh.serve({ pool: 'chat', maxAttempts: 1 }, answerAs('fresh'));
  expect(await outcomeOf(session)).toBeUndefined();
  expect(await eventsOf(session)).toEqual([input('hi'), { type: 'answer', by: 'fresh' }]);
});

test('a connection that Redis closed for being idle is no outage, so maxAttempts holds', async () => {
  const node = await startStandalone();
  const { baton } = await deploy({ redis: node.url });
  const [first, second] = [await baton.create(), await baton.create()];
  const attempts = [];
  baton.serve({ pool: 'chat', maxAttempts: 1 }, (lease) => {
    attempts.push(lease.session.id);
    throw new Error('no');
  });
  await first.send(input('hi'), { pool: 'chat' });
  expect(await outcomeOf(first)).toBe('no');

  const clients = async () => String(await node.client().client('LIST', 'TYPE', 'NORMAL')).match(/cmd=eval/g).length;
  await node.client().config('SET', 'timeout', '1');
  await until(async () => (await clients()) === 1);
  await second.send(input('hi'), { pool: 'chat' });
  expect(await outcomeOf(second)).toBe('no');
  expect(attempts).toEqual([first.id, second.id]);
});

test('an adapter does not take a session that awaits a restore for an empty one', async () => {
  const node = await startStandalone();
  const { baton } = await deploy({ redis: node.url });
  const history = new BatonSession(baton, { sessionId: 's' });
  await history.addItems([{ role: 'user', content: 'hi' }]);
  await workOnce(baton);
  await node.client().flushall();
  await expect(history.getItems()).rejects.toMatchObject({ reason: 'restore_needed' });
  await restore(baton);
  expect(await history.getItems()).toHaveLength(1);
});

/** A session whose lease `expire` ends, and a host behind a proxy, for whom one crash is enough to fail it. */
async function orphan(node, options = {}) {
  const proxy = await startProxy(node.url);
  onTestFinished(proxy.stop);
  const { baton, join } = await deploy({ redis: node.url });
  const host = await join({ redis: proxy.url, ...options });
  const session = await baton.create({ id: 's' });
  const { expire } = await mortalLease(session, { pool: 'chat' });
  const takenOver = async (by = host) => {
    const claim = () => by.claim({ pool: 'chat', onBehalfOf: 'next', maxAttempts: 1 });
    await until(async () => (await claim()) || (await session.info()).failure);
    return (await session.info()).failure === undefined;
  };
  return { proxy, host, join, expire, takenOver };
}

async function reconnect(proxy, host) {
  proxy.cutAll();
  await until(() => proxy.connections === 0);
  await setImmediate();
  await host.session('s').info();
}

describe('each sign of an outage is enough alone', () => {
  test('a connection that was cut between calls', async () => {
    const { proxy, host, expire, takenOver } = await orphan(await startStandalone());
    await expire();
    await reconnect(proxy, host);
    expect(await takenOver()).toBe(true);
  });

  test("Redis's uptime, for a host that starts afterwards", async () => {
    const node = await startStandalone({ args: DURABLE });
    const { join, expire, takenOver } = await orphan(node);
    await expire();
    const expired = Date.now();
    await node.kill();
    // The uptime is known only to within two seconds.
    await until(() => Date.now() > expired + 2_000);
    await node.restart();
    expect(await takenOver(await join())).toBe(true);
  });

  test('a missing replica, for a host that has nothing to write', async () => {
    const primary = await startStandalone();
    const replica = await startStandalone({ args: ['--replicaof', '127.0.0.1', String(primary.port)] });
    await until(() => says(primary, 'state=online', 'INFO', 'replication'));
    const { host, expire, takenOver } = await orphan(primary, { durability: 'replicated', timeoutMs: 2_000 });
    await expire();
    await replica.kill('SIGSTOP');
    const stopped = performance.now();
    host.serve({ pool: 'other' }, () => undefined);
    await until(() => Baton.runtimeOf(host).store.availability.interruptedSince(stopped));
    await replica.kill('SIGCONT');
    expect(await takenOver()).toBe(true);
  });

  test('a restore that is due, for the reaper', async () => {
    const node = await startStandalone();
    const { baton } = await deploy({ redis: node.url });
    const session = await baton.create({ lifecycle: lifecycle(1) });
    await (await mortalLease(session)).expire();
    await workOnce(baton, { only: ['archiver'] });
    const { store } = Baton.runtimeOf(baton);
    await node.client().del(store.keys.session('default', session.id).partition.ready);
    const lost = performance.now();
    await workOnce(baton, { only: ['reaper'] });
    expect([(await session.info()).failure, store.availability.interruptedSince(lost)]).toEqual([undefined, true]);
  });
});

test('a lease that was renewed after an outage, and then ends, is a crash', async () => {
  const { proxy, host, expire, takenOver } = await orphan(await startStandalone());
  await reconnect(proxy, host);
  await until(() => Baton.runtimeOf(host).store.availability.forMs > 100);
  await expire();
  expect(await takenOver()).toBe(false);
});

test('a throw without a cause is no attempt when the host lost Redis while the handler ran', async () => {
  const proxy = await startProxy((await startStandalone()).url);
  onTestFinished(proxy.stop);
  const { baton } = await deploy({ redis: proxy.url });
  const session = await baton.create({ id: 's' });
  let attempts = 0;
  baton.serve({ pool: 'chat', maxAttempts: 1 }, async (lease) => {
    if (attempts++ > 0) return answerAs('host')(lease);
    await Promise.all([proxy.dropNextReply(), session.info()]);
    throw new Error('the framework gave up');
  });
  await session.send(input('hi'), { pool: 'chat' });
  expect(await outcomeOf(session)).toBeUndefined();
});
