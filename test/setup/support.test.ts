import { Redis } from 'ioredis';
import { expect, test } from 'vitest';
import { startProxy } from '../support/proxy.js';
import { startCluster, startSentinel, startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';

// Tests of faults prove nothing unless the faults happen.

async function throughProxy() {
  const server = await startStandalone();
  const proxy = await startProxy(server.url);
  const client = new Redis(proxy.url, { retryStrategy: () => null }).on('error', () => undefined);
  await client.ping();
  return { direct: server.client(), proxy, client };
}

test('a dropped reply is to the matching request, which has taken effect', async () => {
  const { direct, proxy, client } = await throughProxy();
  const dropped = proxy.dropNextReply('second');
  expect(await client.incr('first')).toBe(1);
  await expect(client.incr('second')).rejects.toThrow('closed');
  await dropped;
  expect(await direct.get('second')).toBe('1');
});

test('a held request takes effect only when delivered, after its client has gone', async () => {
  const { direct, proxy, client } = await throughProxy();
  const held = proxy.holdNextRequest('late', { cut: true });
  await expect(client.incr('late')).rejects.toThrow('closed');
  expect(await direct.get('late')).toBeNull();
  await (await held).deliver();
  expect(await direct.get('late')).toBe('1');
  await until(() => proxy.connections === 0);
});

test('a delay holds up both directions', async () => {
  const { proxy, client } = await throughProxy();
  proxy.delay(50);
  const began = performance.now();
  expect(await Promise.all([client.incr('n'), client.incr('n')])).toEqual([1, 2]);
  expect(performance.now() - began).toBeGreaterThan(90);
});

test.concurrent('a cluster moves a slot with its keys, and replaces a dead master', async () => {
  const cluster = await startCluster({ replicas: 1 });
  const slot = 15_495;
  await cluster.client().set('{a}key', 'kept');
  await cluster.moveSlot(slot, 0);
  const owner = await cluster.ownerOf(slot);
  expect(owner).toBe(cluster.nodes[0]);
  await until(async () => (await cluster.nodes[3]?.client().dbsize()) === 1);
  await owner.kill();
  const heir = await cluster.failover(owner);
  expect(await until(() => heir.client().get('{a}key'))).toBe('kept');
  await cluster.stop();
});

test.concurrent('sentinels name a new master that has the data', async () => {
  const sentinel = await startSentinel();
  const old = await sentinel.master();
  await old.client().set('key', 'kept');
  await old.client().wait(2, 5_000);
  const heir = await sentinel.failover();
  expect(heir).not.toBe(old);
  expect(await heir.client().append('key', '!')).toBe(5);
  await sentinel.stop();
});
