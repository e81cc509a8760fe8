import { expect, it, vi } from 'vitest';
import { deploy } from '../../support/deployment.js';
import { until } from '../../support/until.js';
import {
  deployRoot,
  eventsOfType,
  finish,
  mortal,
  refusal,
  statusOf,
  stuck,
  untilAborted,
  user,
} from '../delegation/support.js';

const fail = () => Promise.reject(new Error('boom'));

it('derives the status in order of precedence', async () => {
  const { root, lease } = await deployRoot();
  await refusal(lease.run(fail));
  expect(await statusOf(root)).toBe('failed');
  const { id } = await lease.ask('Retry?');
  expect(await statusOf(root)).toBe('awaiting_hitl');
  expect(await lease.run(() => statusOf(root))).toBe('active');
  const child = await lease.spawn({ name: 'c', completion: 'merge_back' });
  expect(await statusOf(root)).toBe('active');
  expect(await statusOf(await finish(child))).toBe('awaiting_merge');
  await root.answer(id, 'yes');
  expect(await statusOf(root)).toBe('idle');
  const prepare = async () => expect(await statusOf(root)).toBe('locked');
  await lease.handoff({ to: { actor: 'bob' }, prepare });
});

it('refuses a handoff during a run, a question or a sub-session, and the lease goes on', async () => {
  const { root, lease } = await deployRoot();
  const attempt = () => refusal(lease.handoff({ to: { actor: 'bob' } }));
  expect(await lease.run(attempt)).toMatchObject({ code: 'HANDOFF_REJECTED', reason: 'active_run' });
  const { id } = await lease.ask('Sure?');
  expect(await attempt()).toMatchObject({ code: 'HANDOFF_REJECTED', reason: 'pending_hitl' });
  await root.answer(id, true);
  const child = await lease.spawn({ name: 'c' });
  expect(await attempt()).toMatchObject({ code: 'HANDOFF_REJECTED', reason: 'pending_subsession' });
  await finish(child);
  expect(await lease.handoff({ to: { actor: 'bob' } })).toEqual({ ownerVersion: 1 });
  expect(await root.info()).toMatchObject({ currentActor: 'bob', previousActors: ['ann'] });
});

it('allows one run at a time', async () => {
  const { lease } = await deployRoot();
  expect(await lease.run(() => refusal(lease.run(() => 1)))).toMatchObject({ reason: 'active_run' });
  expect(await lease.run(() => 2)).toBe(2);
});

it("closes a dead owner's run as interrupted", async () => {
  const { baton } = await deploy();
  const session = await baton.create();
  const { lease, die } = await mortal(session);
  const run = stuck();
  void lease.run(run.fn);
  await run.begun;
  await die();
  await session.acquire();
  expect(await eventsOfType(session, 'in_flight_end')).toMatchObject([{ reason: 'interrupted' }]);
  expect(await session.info()).toMatchObject({ status: 'idle', ownerVersion: 1 });
});

it('aborts the runs of descendants on other hosts, and of nobody else', async () => {
  const { join, root, lease } = await deployRoot();
  const done = await finish(await lease.spawn({ name: 'done' }));
  const [second, third] = [await join(), await join()];
  const child = await second.session((await lease.spawn({ name: 'a' })).id).acquire();
  const grandchild = await third.session((await child.spawn({ name: 'b' })).id).acquire();
  const lookalike = await (await third.create({ id: 'root~stranger' })).acquire();
  await grandchild.ask('Go on?');
  const work = vi.fn(untilAborted);
  const runs = [lease, child, grandchild].map((each) => refusal(each.run(work)));
  await until(() => work.mock.calls.length === 3);

  await (await join()).session('root').cancel({ reason: 'Enough.' });
  expect((await Promise.all(runs)).map(({ code }) => code)).toEqual(['CANCELLED', 'CANCELLED', 'CANCELLED']);
  expect(await grandchild.session.report()).toMatchObject({ outcome: 'failed', narrative: 'Enough.' });
  expect((await second.list({ waiting: true })).sessions).toEqual([]);
  expect(await refusal(child.spawn({ name: 'late' }))).toMatchObject({ reason: 'finished' });
  for (const spared of [done, lookalike.session]) expect(await eventsOfType(spared, 'baton.cancelled')).toEqual([]);
  expect(await root.info()).toMatchObject({ status: 'idle', summary: { outcome: 'aborted' } });
  expect(await lease.run(() => 'next turn')).toBe('next turn');
});

it('does not start or repeat a turn that was cancelled while it waited', async () => {
  const { baton } = await deploy();
  const session = await baton.create({ pool: 'p' });
  await session.send(user('cancelled'));
  await session.cancel();
  await session.send(user('wanted'));
  const answered = [];
  baton.serve({ pool: 'p' }, async (lease) => {
    for await (const { seq, event } of lease.inbox()) {
      if (event.type === 'user_input') await lease.run(() => answered.push(event.content));
      await lease.ack(seq);
    }
  });
  await until(async () => !(await session.info()).pendingInput);
  expect(answered).toEqual(['wanted']);
});

it('closes a run that was left open with no owner, when it is cancelled', async () => {
  const { baton } = await deploy();
  const session = await baton.create({ events: [{ type: 'in_flight_start', context: 'imported' }] });
  const handoff = () => session.handoff({ expectedOwnerVersion: 0, to: { actor: 'bob' } });
  expect(await refusal(handoff())).toMatchObject({ reason: 'active_run' });
  await session.cancel();
  expect(await statusOf(session)).toBe('idle');
  expect(await handoff()).toEqual({ ownerVersion: 1 });
});

it('once cancel has resolved, no run for earlier input starts, no step of one starts, and none ends clean', async () => {
  const { baton, join } = await deploy();
  const other = await join();
  const called = [];
  const runs = {
    before: (lease, cancel) => cancel().then(() => lease.run(() => called.push('run'))),
    step: (lease, cancel) => lease.run(() => cancel().then(() => lease.step('pay', () => called.push('step')))),
    end: (lease, cancel) => lease.run(cancel),
  };
  for (const [id, run] of Object.entries(runs)) {
    const session = await baton.create({ id });
    await session.send({ type: 'user_input', content: 'pay' });
    // Such a lease hears of nothing by itself.
    const lease = await session.acquire({ onBehalfOf: 'deaf' });
    await lease.inbox().next();
    await expect(run(lease, () => other.session(id).cancel())).rejects.toMatchObject({ code: 'CANCELLED' });
  }
  expect(called).toEqual([]);
});
