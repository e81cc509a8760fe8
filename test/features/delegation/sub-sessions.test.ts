import { describe, expect, it } from 'vitest';
import { deploy } from '../../support/deployment.js';
import { until } from '../../support/until.js';
import {
  at,
  childrenOf,
  childStatusOf,
  deployRoot,
  eventsOfType,
  FILE,
  finish,
  inputOf,
  mortal,
  refusal,
  statusOf,
  TEMPERATURES,
  user,
} from './support.js';

const names = (count, prefix = 'c') => Array.from({ length: count }, (_, n) => `${prefix}${n}`);
const outcomes = (spawns) => Promise.all(spawns.map((spawn) => spawn.then(() => 'made').catch(({ code }) => code)));
const countOf = (items, wanted) => items.filter((item) => item === wanted).length;

describe('capacity', () => {
  it('lets exactly 8 of twenty racing spawns through, from four connections', async () => {
    const { baton, join } = await deploy();
    const root = await baton.create();
    const { token } = await root.acquire({ onBehalfOf: 'client', ttlMs: 60_000 });
    const hosts = [baton, await join(), await join(), await join()];
    const spawns = names(20).map((name, n) => hosts[n % 4].session(root.id).lease(token).spawn({ name }));
    const results = await outcomes(spawns);
    expect([countOf(results, 'made'), countOf(results, 'CAPACITY_EXCEEDED')]).toEqual([8, 12]);
    expect(await childrenOf(root)).toHaveLength(8);
    expect((await baton.list()).sessions).toHaveLength(9);
  });

  it('holds across a takeover, while the old owner goes on spawning', async () => {
    const { baton, join } = await deploy();
    const root = await baton.create();
    const { lease: old, die } = await mortal(root);
    await Promise.all(names(3).map((name) => old.spawn({ name, input: user(name) })));
    await die();
    const next = await (await join()).session(root.id).acquire();
    const [stale, fresh] = await Promise.all([
      outcomes(names(20, 'stale').map((name) => old.spawn({ name }))),
      outcomes(names(20).map((name) => next.spawn({ name, input: user(name) }))),
    ]);
    expect([countOf(stale, 'LEASE_LOST'), countOf(fresh, 'made')]).toEqual([20, 8]);
    expect(await childrenOf(root)).toHaveLength(8);
    expect(await inputOf(baton.session(`${root.id}~c0`))).toEqual([user('c0')]);
  });

  it('names the dimension, the value and the limit, and counts no finished child', async () => {
    const { baton, lease } = await deployRoot();
    await baton.project().configure({ maxDelegationWidth: 1 });
    const first = await lease.spawn({ name: 'first' });
    const tooWide = { code: 'CAPACITY_EXCEEDED', dimension: 'width', value: 2, limit: 1 };
    expect(await refusal(lease.spawn({ name: 'second' }))).toMatchObject(tooWide);
    await (await finish(first)).archive();

    let deepest = lease;
    for (const name of names(4)) deepest = await (await deepest.spawn({ name })).acquire();
    expect((await deepest.session.info()).lineage).toMatchObject({ root: 'root', parent: 'root~c0~c1~c2', depth: 4 });
    expect(await refusal(deepest.spawn({ name: 'x' }))).toMatchObject({ dimension: 'depth', value: 5, limit: 4 });
  });

  it('changes nothing on bad input', async () => {
    const { baton, root, lease } = await deployRoot();
    await baton.create({ id: 'root~taken' });
    const before = await root.info();
    for (const bad of [{ name: 'a~b' }, { name: '' }, { actor: { kind: 'robot' } }, { input: { type: 'baton.x' } }]) {
      expect(await refusal(lease.spawn({ name: 'c', ...bad }))).toMatchObject({ code: 'INVALID_INPUT' });
    }
    expect(await refusal(lease.spawn({ name: 'taken' }))).toMatchObject({ code: 'ALREADY_EXISTS' });
    expect(await root.info()).toEqual(before);
  });
});

describe('reports', () => {
  it('wake a parent that has released, from a child on another host', async () => {
    const { baton, join } = await deploy();
    const heard = [];
    baton.serve({ pool: 'leads' }, async (lease) => {
      for await (const { seq, event } of lease.inbox()) {
        if (event.type !== 'user_input') heard.push(event.report.narrative);
        else for (const name of ['a b/%', 'Ü{}']) await lease.spawn({ name, pool: 'workers', input: user(name) });
        await lease.ack(seq);
      }
    });
    (await join()).serve({ pool: 'workers' }, async (lease) => {
      for await (const { event } of lease.inbox()) await lease.report({ narrative: `did ${event.content}` });
    });
    const root = await baton.create();
    await root.send(user('go'), { pool: 'leads' });
    await until(() => heard.length === 2);
    expect(heard.sort()).toEqual(['did a b/%', 'did Ü{}']);
    const { children } = await root.tree();
    expect(children.map(({ info }) => [info.lineage.status, info.pendingInput])).toEqual([
      ['idle', false],
      ['idle', false],
    ]);
  });

  it.each(TEMPERATURES)('are sealed once and arrive once, in a %s tree', async (temperature) => {
    const deployment = await deployRoot();
    const child = await deployment.lease.spawn({ name: 'c' });
    const report = { outcome: 'partial', narrative: 'half \ud83d', decisions: ['stop'], deliverables: [FILE] };
    const holder = await child.acquire();
    expect(await childStatusOf(child)).toBe('active');
    await Promise.all([holder.report(report), holder.report(report)]);
    await Promise.all([holder.release(), deployment.lease.release()]);

    const baton = await at(temperature, deployment, 'root', child.id);
    const next = await baton.session(child.id).acquire();
    await next.report(report);
    expect(await refusal(next.report({ narrative: 'changed' }))).toMatchObject({ reason: 'finished' });
    expect(await next.session.report()).toEqual(report);
    expect(await inputOf(baton.session('root'))).toEqual([
      { type: 'baton.child_finished', child: child.id, status: 'idle', report },
    ]);
  });

  it('are refused from a root, with open children or with bad content', async () => {
    const { lease } = await deployRoot();
    expect(await refusal(lease.report())).toMatchObject({ reason: 'not_a_sub_session' });
    const child = await lease.spawn({ name: 'c' });
    expect(await childStatusOf(child)).toBe('pending');
    const holder = await child.acquire();
    for (const bad of [{ narrative: 'x'.repeat(4_001) }, { deliverables: [{ ...FILE, path: '../x' }] }]) {
      expect(await refusal(holder.report(bad))).toMatchObject({ code: 'INVALID_INPUT' });
    }
    const grandchild = await holder.spawn({ name: 'g' });
    expect(await refusal(holder.report())).toMatchObject({ reason: 'pending_subsession' });
    await holder.report({ outcome: 'failed' });
    expect(await childStatusOf(grandchild)).toBe('failed');
  });

  it('close the question of the child, and keep input that it has not seen', async () => {
    const { baton, lease } = await deployRoot();
    const holder = await (await lease.spawn({ name: 'c', input: user('task') })).acquire();
    await holder.ask('Which?');
    await holder.session.send(user('follow-up'));
    await holder.report();
    expect((await baton.list({ waiting: true })).sessions).toEqual([]);
    expect(await inputOf(holder.session)).toEqual([user('follow-up')]);
  });

  it("cannot release someone's handoff lock", async () => {
    const { baton, lease } = await deployRoot();
    const holder = await (await lease.spawn({ name: 'c' })).acquire();
    const child = baton.session('root~c');
    const prepare = async () => {
      expect(await refusal(holder.report())).toMatchObject({ code: 'SESSION_LOCKED' });
      expect(await statusOf(child)).toBe('locked');
    };
    expect(await child.handoff({ expectedOwnerVersion: 0, to: { actor: 'bob' }, prepare })).toEqual({
      ownerVersion: 1,
    });
  });
});

describe('failure', () => {
  it.each([
    ['delegate', 'pending'],
    ['fail_fast', 'failed'],
  ])('in %s mode leaves a sibling %s', async (failureMode, status) => {
    const { root, lease } = await deployRoot();
    const [bad, sibling, done] = await Promise.all(names(3).map((name) => lease.spawn({ name, failureMode })));
    await finish(done);
    await finish(bad, { outcome: 'failed' });
    expect(await Promise.all([bad, sibling, done].map(childStatusOf))).toEqual(['failed', status, 'idle']);
    expect(await inputOf(root)).toHaveLength(status === 'failed' ? 3 : 2);
  });

  it('of a handler, again and again, is reported to the parent', async () => {
    const { baton, root, lease } = await deployRoot();
    baton.serve({ pool: 'p', maxAttempts: 2 }, () => Promise.reject(new Error('no such tool')));
    await lease.spawn({ name: 'c', pool: 'p', input: user('go') });
    await until(async () => (await statusOf(root)) === 'idle');
    expect(await inputOf(root)).toMatchObject([{ status: 'failed', report: { narrative: 'no such tool' } }]);
  });

  it('by cancelling stops a handoff of the child from committing', async () => {
    const { lease } = await deployRoot();
    const holder = await (await lease.spawn({ name: 'c' })).acquire();
    const prepare = () => lease.session.cancel();
    const error = await refusal(holder.broadcast({ to: [{ actor: 'x' }, { actor: 'y' }], prepare }));
    expect(error).toMatchObject({ code: 'HANDOFF_REJECTED', reason: 'cancelled' });
    expect(await childrenOf(holder.session)).toEqual([]);
    expect(await eventsOfType(lease.session, 'baton.child_finished')).toHaveLength(1);
  });
});

it.each(TEMPERATURES)('deletes a linked session only with its %s tree', async (temperature) => {
  const deployment = await deployRoot();
  await finish(await deployment.lease.spawn({ name: 'c' }));
  await deployment.lease.release();
  const baton = await at(temperature, deployment, 'root', 'root~c');
  expect(await refusal(baton.session('root~c').delete())).toMatchObject({ reason: 'linked' });
  await baton.session('root').delete();
  expect((await baton.list()).sessions).toEqual([]);
});
