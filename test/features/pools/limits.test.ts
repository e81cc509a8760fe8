import { expect, test } from 'vitest';
import { Baton } from '../../../src/api/baton.js';
import { restore, workOnce } from '../../../workers/index.js';
import { codeOf, input, range, typesOf } from '../../core/shorthand.js';
import { deploy } from '../../support/deployment.js';
import { forkFixture } from '../../support/processes.js';
import { until } from '../../support/until.js';
import { flood, gate, noting, POOL } from './support.js';

const claim = (baton, options = {}) => baton.claim({ pool: POOL, onBehalfOf: 'other', ...options });

test('settings change one by one, are each tenant’s own, and are checked', async () => {
  const { baton } = await deploy();
  const pool = baton.pool(POOL);
  expect(await pool.settings()).toEqual({ weight: 1 });
  await pool.configure({ maxRunning: 20 });
  expect(await pool.configure({ weight: 2 })).toEqual({ maxRunning: 20, weight: 2 });
  expect(await pool.configure({ maxRunning: null })).toEqual({ weight: 2 });
  expect(await baton.tenant('other').pool(POOL).settings()).toEqual({ weight: 1 });
  for (const bad of [{ maxRunning: -1 }, { maxRunning: 1.5 }, { weight: 0 }, { limit: 1 }])
    expect(await codeOf(pool.configure(bad))).toBe('INVALID_INPUT');
  expect((await baton.list()).sessions).toEqual([]);
});

test('racing hosts never hold more than maxRunning, and other tenants go on', async () => {
  const { baton, join } = await deploy();
  await baton.pool(POOL).configure({ maxRunning: 3 });
  const [served, held]: [string[], ReturnType<typeof gate>] = [[], gate()];
  const work = (id: string) => id.startsWith('limited') && held.work(id);
  for (const host of await Promise.all(range(4).map(() => join())))
    host.serve({ pool: POOL, tenants: 'all' }, noting(served, work));
  await Promise.all(range(5).map((n) => flood(baton, `limited${n}-`, 8)));
  await flood(baton.tenant('free'), 'free', 5);
  await until(() => served.length >= 8);

  const waiting = await baton.offers();
  expect(waiting).toHaveLength(37);
  expect(await typesOf(baton.session(waiting[0].session))).toEqual(['baton.created', 'user_input']);
  for (let left = 40; left > 0; left--) {
    await until(() => held.running().length >= Math.min(3, left), { intervalMs: 1 });
    held.finish();
  }
  expect(held.most).toBe(3);
});

test('a limit counts the sessions that were already running, and a higher one or none lets more start', async () => {
  const { baton } = await deploy();
  await flood(baton, 's', 8);
  const running = [await claim(baton), await claim(baton), await claim(baton)];
  await baton.pool(POOL).configure({ maxRunning: 2 });
  await running[0].lease.release();
  expect(await claim(baton)).toBeUndefined();
  await running[1].lease.release();
  expect(await claim(baton)).toBeDefined();
  expect(await claim(baton)).toBeUndefined();

  const waiting = claim(baton, { waitMs: 20_000 });
  await baton.pool(POOL).configure({ maxRunning: 3 });
  expect(await waiting).toBeDefined();
  await baton.pool(POOL).configure({ maxRunning: null });
  expect(await claim(baton)).toBeDefined();
});

test('a dead host’s share comes back with its leases', async () => {
  const { baton, redis, archive, namespace } = await deploy();
  await baton.pool(POOL).configure({ maxRunning: 2 });
  await flood(baton, 's', 6);
  const host = forkFixture(new URL('./stuck-host.mjs', import.meta.url), {
    args: [JSON.stringify({ redis, archive, namespace })],
  });
  await host.next('holding');
  await host.next('holding');
  expect(await claim(baton)).toBeUndefined();
  await host.stop();
  const [served, held]: [string[], ReturnType<typeof gate>] = [[], gate()];
  baton.serve({ pool: POOL }, noting(served, held.work));
  for (let left = 6; left > 0; left--) {
    await until(() => held.running().length >= Math.min(2, left));
    held.finish();
  }
  expect([held.most, host.messages.length]).toEqual([2, 2]);
});

test('a permit whose host died before using it comes back, and is of no use afterwards', async () => {
  const { baton } = await deploy();
  await baton.pool(POOL).configure({ maxRunning: 1 });
  const { store } = Baton.runtimeOf(baton);
  const late = store.keys.session('default', 'late0');
  const pool = store.keys.ref({ tenant: 'default', id: POOL, kind: 'pool' });
  const { permit } = await store.permits.exchange(pool, { reports: [], wants: late.partition.number });
  await flood(baton, 's', 1);
  expect(await claim(baton, { waitMs: 20_000 })).toBeDefined();

  await flood(baton, 'late', 1);
  const [{ fields }] = await store.inspect([late], ['entries']);
  const entry = fields.entries.split('\n').find((line) => line.startsWith('O '));
  const terms = { host: 'paused', pool: POOL, ttlMs: 1_000, maxAttempts: 1, maxCrashes: 1, availableMs: 0 };
  expect(await store.run('claim', late, { ...terms, entry, permit })).toMatchObject({ limited: true });
});

test('at the limit, a handoff within the pool goes through, and one into it waits', async () => {
  const { baton } = await deploy();
  await baton.pool(POOL).configure({ maxRunning: 1 });
  await flood(baton, 's', 1);
  const { lease } = await claim(baton);
  const [{ ownerVersion }, taken] = await Promise.all([
    lease.handoff({ to: { pool: POOL } }),
    claim(baton, { onBehalfOf: 'second', waitMs: 20_000 }),
  ]);
  expect([ownerVersion, taken.offer.reason]).toEqual([1, 'handoff']);

  const outside = await (await baton.create()).acquire();
  const handoff = outside.handoff({ to: { pool: POOL } });
  await until(async () => (await baton.offers()).length > 0);
  expect(await claim(baton)).toBeUndefined();
  await taken.lease.session.delete();
  expect(await claim(baton, { waitMs: 20_000 })).toMatchObject({ offer: { reason: 'handoff' } });
  await handoff;
});

test('a turn that waits takes no room', async () => {
  const { baton } = await deploy();
  await baton.pool(POOL).configure({ maxRunning: 1 });
  baton.agent({ pool: POOL }, async (turn) => void (await turn.ask('go', { prompt: 'Go?' })));
  const outcomes = range(4).map(async () =>
    (await baton.create()).turns.request(input('hi'), { pool: POOL, untilWaiting: true }),
  );
  expect((await Promise.all(outcomes)).map(({ status }) => status)).toEqual(Array(4).fill('waiting'));
});

test('a limit holds after a restore, and after a configure that died halfway', async () => {
  const { baton, join } = await deploy();
  await flood(baton, 's', 2);
  const { permits } = Baton.runtimeOf(baton).store;
  permits.settle = () => Promise.reject(new Error('killed'));
  await expect(baton.pool(POOL).configure({ maxRunning: 1 })).rejects.toThrow('killed');
  const other = await join();
  expect((await workOnce(other)).failures).toEqual([]);
  const restored = await join({ namespace: `restored-${crypto.randomUUID()}` });
  await restore(restored);
  for (const each of [other, restored]) {
    expect(await claim(each)).toBeDefined();
    expect(await claim(each)).toBeUndefined();
  }
});
