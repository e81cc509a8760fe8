import { Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { examine, poolsOf } from '../../../src/api/operations.js';
import { input, range } from '../../core/shorthand.js';
import { deploy } from '../../support/deployment.js';
import { until } from '../../support/until.js';
import { flood, POOL } from './support.js';

test('stats count a tenant’s waiting and running sessions, or every tenant’s', async () => {
  const { baton } = await deploy();
  const pool = baton.pool(POOL);
  expect(await pool.stats()).toEqual({ waiting: 0, running: 0, oldestWaitMs: 0 });
  await flood(baton, 'high', 2, { priority: 'high' });
  await flood(baton, 'low', 3, { priority: 'low' });
  await flood(baton, 'apart', 1, { pool: `${POOL}2` });
  await baton.claim({ pool: POOL, onBehalfOf: 'other' });
  // More queues than one script counts.
  await Promise.all(range(250).map((n) => flood(baton.tenant(`default${n}`), 's', 1)));

  const oldest = Date.parse((await baton.offers())[0].since);
  const [before, stats, after] = [Date.now(), await pool.stats(), Date.now()];
  expect(stats).toMatchObject({ waiting: 4, running: 1 });
  expect(stats.oldestWaitMs).toBeGreaterThanOrEqual(before - oldest);
  expect(stats.oldestWaitMs).toBeLessThanOrEqual(after - oldest);
  expect(await pool.stats({ tenants: 'all' })).toMatchObject({ waiting: 254, running: 1 });
  expect(await pool.stats({ tenants: ['default1', 'default2'] })).toMatchObject({ waiting: 2, running: 0 });
});

test('a timer that is due and a lease that has run out count as waiting, with no host or worker', async () => {
  const { baton } = await deploy();
  await flood(baton, 's', 1);
  const { lease } = await baton.claim({ pool: POOL, onBehalfOf: 'other' });
  await baton.session('s0').lease(lease.token.replace('.15000.', '.50.')).renew();
  await (await baton.create()).timers.set('t', input('t'), { afterMs: 50, pool: POOL });
  await until(async () => (await baton.pool(POOL).stats()).waiting === 2);
  expect(await baton.pool(POOL).stats()).toMatchObject({ running: 0 });
});

test('metrics keep apart the backlog that a limit holds back, and drop a pool that has gone', async () => {
  const { baton, join } = await deploy();
  const metrics = new Registry();
  await join({ metrics, tenant: 'bystander' });
  await baton.pool(POOL).configure({ maxRunning: 1 });
  await flood(baton, 's', 4);
  await baton.claim({ pool: POOL, onBehalfOf: 'other' });
  let text = await metrics.metrics();
  expect(text).toContain('baton_pool_oldest_wait_seconds{pool="work",limited="false"} 0\n');
  expect(text).toMatch(/baton_pool_oldest_wait_seconds{pool="work",limited="true"} \d+\.\d/);

  await flood(baton.tenant('free'), 's', 2);
  await flood(baton, 'old', 1, { pool: 'old' });
  text = await metrics.metrics();
  expect(text).toContain('baton_pool_waiting{pool="work",limited="false"} 2\n');
  expect(text).toContain('baton_pool_waiting{pool="work",limited="true"} 3\n');
  expect(text).toContain('baton_pool_running{pool="work"} 1\n');
  expect(text).toContain('baton_pool_waiting{pool="old",limited="false"} 1\n');
  await baton.session('old0').delete();
  expect(await metrics.metrics()).not.toContain('pool="old"');
});

test('work is unserved unless a host of its tenant and kind is live, also one that claims through another process', async () => {
  const { baton, join, redis, archive, namespace } = await deploy();
  const agent = baton.agent({ pool: 'turns' }, (turn) => turn.ask('q', { prompt: 'Go?' }));
  const session = await baton.create({ pool: 'turns' });
  await session.turns.request(input('a'), { untilWaiting: true });
  await agent.close();
  await session.answer((await session.info()).questions[0].id, 'yes');
  for (const pool of ['claimed', 'foreign']) await flood(baton, pool, 2, { pool });
  await (await baton.create()).timers.set('t', input('t'), { afterMs: 20, pool: 'timed' });

  const host = await join({ host: 'host' });
  host.serve({ pool: 'turns' }, () => undefined);
  host.serve({ pool: 'foreign', tenants: ['other'] }, () => undefined);
  await (await join({ host: 'gateway' })).claim({ pool: 'claimed', onBehalfOf: 'py' });
  await expect
    .poll(async () => (await poolsOf(baton, ['default'])).map(({ pool, unserved, hosts }) => [pool, unserved, hosts]), {
      timeout: 20_000,
    })
    .toEqual([
      ['claimed', 0, ['gateway']],
      ['foreign', 2, []],
      ['timed', 1, []],
      ['turns', 1, ['host']],
    ]);
  const findings = (await examine({ redis, archive, namespace })).filter(({ check }) => check === 'pools');
  expect(findings.map(({ level, message }) => [level, /pool "(\w+)"/.exec(message)[1]])).toEqual(
    ['foreign', 'timed', 'turns'].map((pool) => ['warning', pool]),
  );
});

test('the doctor finds a timer that nobody has fired, and leaves it unfired', async () => {
  const { baton, redis, archive, namespace } = await deploy();
  const session = await baton.create();
  const { at } = await session.timers.set('t', input('t'), { afterMs: 200, pool: POOL });
  await until(() => Date.now() > Date.parse(at) + 2_000, { intervalMs: 100 });
  expect((await examine({ redis, archive, namespace })).at(-1)).toMatchObject({
    level: 'warning',
    message: expect.stringContaining('1 session(s) that wait for pool "work", of tenant "default"'),
  });
  expect((await session.info()).lastSeq).toBe(2);
});
