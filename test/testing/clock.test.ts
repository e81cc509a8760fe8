import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Baton } from '../../src/api/baton.js';
import { advanceAll } from '../../src/store/testing-clock.js';
import { collect } from '../support/deployment.js';
import { fleetWith, HOUR, MINUTE, POOL, PROMPT, says } from './support.js';

test('sleeps, deadlines and timers pass in one advance, in order, and none early', async () => {
  const seen = [];
  const { fleet, session } = await fleetWith(async (turn) => {
    const note = (key) => turn.step(`note ${key}`, () => void seen.push(key));
    if (turn.input.type === 'reminder') return note('reminder');
    await turn.sleep('first', HOUR);
    await note('slept');
    await note(`asked: ${await turn.ask('approve', { prompt: 'May I?', timeoutMs: HOUR })}`);
    await note(`waited: ${await turn.waitFor('payment', { type: 'paid', timeoutMs: HOUR })}`);
    await turn.step('remind', () => turn.session.timers.set('later', { type: 'reminder' }, { afterMs: HOUR }));
  });
  await session.send(PROMPT);
  await fleet.advance(HOUR - 5 * MINUTE);
  expect(seen).toEqual([]);
  await fleet.advance(3 * HOUR);
  expect(seen).toEqual(['slept', 'asked: undefined', 'waited: undefined']);
  await fleet.advance(5 * MINUTE);
  expect(seen.slice(3)).toEqual(['reminder']);
});

test('a date is as far away as it was from the real time when it was stored', async () => {
  const { fleet, session } = await fleetWith(async (turn) => {
    await turn.sleep('a day', 24 * HOUR);
    await turn.sleep('until', new Date(Date.now() + HOUR));
  });
  await session.send(PROMPT);
  await fleet.advance(24 * HOUR);
  await session.timers.set('at', { type: 'reminder' }, { at: new Date(Date.now() + 2 * HOUR) });
  await fleet.advance(HOUR / 2);
  expect((await session.info()).turn?.status).toBe('waiting');
  await fleet.advance(HOUR / 2);
  expect((await session.info()).turn).toBeUndefined();
  const [{ at }] = await session.timers.list();
  expect((Date.parse(at) - Date.now()) / HOUR).toBeCloseTo(1, 1);
});

test('advance(0) waits for a step, a child, and work that a step gives another tenant', async () => {
  const done = [];
  const { fleet, baton, session } = await fleetWith(
    async (turn) => {
      if (turn.input.type === 'prompt') {
        await turn.delegate('child', { ...POOL, input: { type: 'task' } });
        await turn.step('tell', async () => {
          await (await baton.tenant('other').create({ id: 'o' })).send({ type: 'news' }, POOL);
        });
      }
      await turn.step('work', () => sleep(50).then(() => void done.push(turn.input.type)));
    },
    { tenants: 'all' },
  );
  await session.send(PROMPT);
  await fleet.advance(0);
  expect(done.sort()).toEqual(['news', 'prompt', 'task']);
});

test('the sessions of all tenants share one clock, and a timer needs no host', async () => {
  const fired = [];
  const { fleet, baton } = await fleetWith((turn) => void fired.push(turn.input.hours), { tenants: 'all' });
  for (const hours of [3, 1, 4, 2]) {
    const session = await baton.tenant(`tenant ${hours % 2}`).create();
    await session.timers.set('t', { type: 'reminder', hours }, { afterMs: hours * HOUR, ...POOL });
  }
  const alone = await baton.create();
  await alone.timers.set('t', { type: 'reminder' }, { afterMs: HOUR });
  await fleet.advance(3 * HOUR);
  expect(fired).toEqual([1, 2, 3]);
  expect(await collect(alone.read({ types: ['reminder'] }))).toHaveLength(1);
});

test('a time that is set while the clock moves is not moved', async () => {
  const { baton, session } = await fleetWith();
  const { store } = Baton.runtimeOf(baton);
  await session.timers.set('old', { type: 'reminder' }, { afterMs: 3 * HOUR });
  const [{ times }] = await advanceAll(store);
  const { at } = await session.timers.set('new', { type: 'reminder' }, { afterMs: 2 * HOUR });
  await advanceAll(store, { move: { times, ms: 2 * HOUR } });
  expect(await session.timers.list()).toMatchObject([{ name: 'old' }, { name: 'new', at }]);
});

test("the level below has the clock too: a handler's backoff, and a lease's question", async () => {
  const { fleet, baton, session } = await fleetWith();
  const seen = [];
  let calls = 0;
  baton.serve(POOL, async (lease) => {
    if (++calls < 12) throw new Error('not yet');
    for await (const { seq, event } of lease.inbox()) {
      seen.push(event.type);
      if (event.type === 'prompt') await lease.ask({ prompt: 'Well?', timeoutMs: HOUR });
      await lease.ack(seq);
    }
  });
  await session.send(PROMPT);
  await fleet.advance(2 * HOUR);
  expect(seen).toEqual(['prompt', 'baton.question_expired']);
  expect((await session.info()).ownerVersion).toBe(0);
});

test('due work without a host is an error that names the pool, and a host may still come', async () => {
  const { fleet, baton, session } = await fleetWith();
  baton.tenant('other').agent(POOL, () => undefined);
  const { lastSeq } = await session.send(PROMPT);
  await expect(fleet.advance(HOUR)).rejects.toThrow(
    /Session "s" of tenant "default" has work for pool "chat", and no host/,
  );
  await fleet.addHost((host) => host.agent(POOL, () => says(host.host)), { host: 'second' });
  await fleet.advance(0);
  expect((await session.turns.wait(lastSeq)).reply).toEqual([says('second')]);
});

test('a handler that never ends is an error that names the session', async () => {
  let started: () => void;
  const running = new Promise<void>((resolve) => {
    started = resolve;
  });
  const { fleet, session } = await fleetWith((turn) => turn.step('stuck', () => new Promise(() => started())));
  await session.send(PROMPT);
  await running;
  await expect(fleet.advance(0, { timeoutMs: 100 })).rejects.toThrow(/Session "s" .* was still held .* never ends/);
});

test('bad input is refused, and so is a closed fleet', async () => {
  const { fleet } = await fleetWith();
  for (const ms of [-1, Number.NaN, Infinity, '5'])
    await expect(fleet.advance(ms as number)).rejects.toMatchObject({ code: 'INVALID_INPUT', path: 'ms' });
  await fleet.close();
  await expect(fleet.advance(0)).rejects.toThrow(/closed/);
  await expect(fleet.addHost(() => undefined)).rejects.toThrow(/closed/);
});
