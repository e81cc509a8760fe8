import { describe, expect, it, vi } from 'vitest';
import { deploy } from '../../support/deployment.js';
import { untilAborted } from '../delegation/support.js';
import { at, mortal, refusal, stuck, TEMPERATURES, user } from '../history/support.js';

describe.each(TEMPERATURES)('on a %s session', (temperature) => {
  it('a finished step is not run again, and an interrupted one only when it is repeatable', async () => {
    const deployment = await deploy();
    const { lease, die } = await mortal(await deployment.baton.create({ id: 's' }));
    const [charge, mail] = [vi.fn(() => ({ receipt: 7 })), stuck()];
    await lease.step('charge a/b', charge);
    await lease.step('nothing', () => undefined);
    await refusal(lease.step('flaky', () => Promise.reject(new Error('503'))));
    void lease.step('mail', mail.fn);
    await mail.begun;
    await die();

    const next = await (await at(temperature, deployment, 's')).session('s').acquire();
    expect(await next.step('charge a/b', charge)).toEqual({ receipt: 7 });
    expect(await next.step('nothing', charge)).toBeUndefined();
    expect(await refusal(next.step('mail', charge))).toMatchObject({ code: 'STEP_INTERRUPTED' });
    expect(charge).toHaveBeenCalledOnce();
    expect(await next.step('flaky', () => 'second try')).toBe('second try');
    expect(await next.step('mail', ({ fence }) => fence, { repeatable: true })).toBe(next.fence);
    expect((await next.session.recovery()).steps).toEqual([]);
  });

  it('a response is replayed by its request, and the first recording wins', async () => {
    const deployment = await deploy();
    const lease = await (await deployment.baton.create({ id: 's' })).acquire();
    const request = { model: 'm', temperature: 0, messages: [{ role: 'user', content: 'hi' }] };
    await lease.record(request, () => 'first');
    await lease.rewind({ to: 'start' });
    await lease.release();

    const session = (await at(temperature, deployment, 's')).session('s');
    const reordered = { stream: true, messages: [{ content: 'hi', role: 'user' }], temperature: 0, model: 'm' };
    expect(await session.replay(reordered)).toBe('first');
    expect(await session.replay({ ...request, temperature: 1 })).toBeNull();
    expect(await (await session.acquire()).record(request, () => 'second')).toBe('first');
  });
});

it('runs no step under a lease that was taken over', async () => {
  const { baton } = await deploy();
  const { lease, die } = await mortal(await baton.create());
  await die();
  await lease.session.acquire();
  const fn = vi.fn();
  expect(await refusal(lease.step('late', fn))).toMatchObject({ code: 'LEASE_LOST' });
  expect(fn).not.toHaveBeenCalled();
});

it('shares one run between overlapping calls with one key', async () => {
  const { baton } = await deploy();
  const lease = await (await baton.create()).acquire();
  let runs = 0;
  expect(await Promise.all([1, 2, 3].map(() => lease.step('k', () => ++runs)))).toEqual([1, 1, 1]);
});

it('does not run a step again whose result could not be stored', async () => {
  const { baton } = await deploy();
  const lease = await (await baton.create()).acquire();
  expect(await refusal(lease.step('k', () => new Date()))).toMatchObject({ code: 'INVALID_INPUT', path: 'result' });
  expect(await refusal(lease.step('k', () => 1))).toMatchObject({ code: 'STEP_INTERRUPTED' });
  expect(await refusal(lease.step('baton.mine', () => 1))).toMatchObject({ code: 'INVALID_INPUT' });
});

it('forgets the steps that a rewind undid, finished or not', async () => {
  const { baton } = await deploy();
  const { lease, die } = await mortal(await baton.create());
  await lease.append(user('go'));
  await lease.step('kept', () => 'old');
  const { index } = await lease.checkpoint();
  await lease.step('undone', () => 'old');
  const open = stuck();
  void lease.step('open', open.fn);
  await open.begun;
  await die();

  const next = await lease.session.acquire();
  await next.rewind({ to: index });
  expect((await next.session.recovery()).steps).toEqual([]);
  const results = await Promise.all(['kept', 'undone', 'open'].map((key) => next.step(key, () => 'new')));
  expect(results).toEqual(['old', 'new', 'new']);
});

it('runs a step once among processes that share a token', async () => {
  const { baton } = await deploy();
  const { session, token } = await (await baton.create()).acquire({ onBehalfOf: 'another' });
  const fn = vi.fn(() => 'done');
  const outcomes = await Promise.all(
    [1, 2, 3, 4].map(() =>
      session
        .lease(token)
        .step('k', fn)
        .catch(({ code }) => code),
    ),
  );
  expect(fn).toHaveBeenCalledOnce();
  expect(outcomes.filter((outcome) => outcome !== 'done' && outcome !== 'STEP_INTERRUPTED')).toEqual([]);
});

it('takes a step that a cancellation aborted as interrupted, and one that it forestalled as not begun', async () => {
  const { baton } = await deploy();
  const lease = await (await baton.create()).acquire();
  const cutOff = ({ signal }) => Promise.all([untilAborted({ signal }), lease.session.cancel()]);
  const turn = () => lease.step('cut off', cutOff).catch(() => lease.step('late', () => 'first'));
  expect(await refusal(lease.run(turn))).toMatchObject({ code: 'CANCELLED' });
  expect(await refusal(lease.step('cut off', () => 1))).toMatchObject({ code: 'STEP_INTERRUPTED' });
  expect(await lease.step('late', () => 'second')).toBe('second');
});
