import { expect, it } from 'vitest';
import {
  at,
  childrenOf,
  deployRoot,
  eventsOfType,
  finish,
  inputOf,
  refusal,
  statusOf,
  TEMPERATURES,
  user,
} from './support.js';

const to = [{ actor: 'bob' }, { actor: 'cy' }];

it.each(TEMPERATURES)('gives each recipient a sub-session of a %s source, which waits for all', async (temperature) => {
  const deployment = await deployRoot();
  await deployment.lease.release();
  const baton = await at(temperature, deployment, 'root');
  const root = baton.session('root');
  const { children } = await root.broadcast({ expectedOwnerVersion: 0, to, input: user('review') });
  expect(await root.info()).toMatchObject({ ownerVersion: 1, currentActor: 'ann', previousActors: [] });
  for (const [index, id] of children.entries()) {
    const child = baton.session(id);
    expect(await child.info()).toMatchObject({ currentActor: to[index].actor, lineage: { kind: 'user_handoff' } });
    expect([await inputOf(child), await statusOf(root)]).toEqual([[user('review')], 'awaiting_merge']);
    await finish(child);
  }
  expect([children.length, await statusOf(root)]).toEqual([2, 'idle']);
});

it('leaves the holder its lease, and is made once for one key', async () => {
  const { root, lease } = await deployRoot();
  const answer = await lease.broadcast({ to, idempotencyKey: 'k' });
  expect(await lease.broadcast({ to, idempotencyKey: 'k' })).toEqual(answer);
  await lease.append(user('still mine'));
  expect([lease.ownerVersion, await childrenOf(root)]).toEqual([1, answer.children]);
});

it('has one winner among broadcasts and handoffs from one version', async () => {
  const { baton, join, lease } = await deployRoot();
  await lease.release();
  const roots = [baton, await join()].map((each) => each.session('root'));
  const settled = await Promise.allSettled([
    ...[...roots, ...roots].map((root) => root.broadcast({ expectedOwnerVersion: 0, to, prepare: () => undefined })),
    ...roots.map((root) => root.handoff({ expectedOwnerVersion: 0, to: { actor: 'dee' }, subSession: true })),
  ]);
  const winners = settled.filter(({ status }) => status === 'fulfilled');
  expect(winners).toHaveLength(1);
  expect(await childrenOf(roots[0])).toEqual(winners[0].value.children);
  expect((await baton.list()).sessions).toHaveLength(1 + winners[0].value.children.length);
});

it('undoes a failure in reverse order, records how far it got, and raises the first error', async () => {
  const { baton, root, lease } = await deployRoot();
  const [undone, cause] = [[], new Error('disk full')];
  const prepare = ({ undo }) => {
    undo(() => undone.push('first'));
    undo(() => Promise.reject(new Error(`later error ${undone.push('second')}`)));
    throw cause;
  };
  expect(await refusal(lease.broadcast({ to, prepare }))).toMatchObject({ code: 'HANDOFF_REJECTED', cause });
  expect(undone).toEqual(['second', 'first']);
  expect(await eventsOfType(root, 'baton.handoff_unlocked')).toMatchObject([
    { details: { error: 'disk full', preparedSteps: 2 } },
  ]);
  expect((await baton.list()).sessions).toMatchObject([{ status: 'idle', ownerVersion: 0 }]);
  await lease.append(user('still mine'));
});

it('makes no child at all when one cannot be made', async () => {
  const { baton, root, lease } = await deployRoot();
  await baton.project().configure({ maxDelegationWidth: 2 });
  await baton.create({ id: 'root~taken' });
  const before = await root.info();
  for (const [recipients, code] of [
    [[{ actor: 'bob' }], 'INVALID_INPUT'],
    [[{ actor: 'bob' }, { actor: { kind: 'user', id: 'bob' } }], 'INVALID_INPUT'],
    [[{ actor: 'bob' }, { actor: { kind: 'robot' } }], 'INVALID_INPUT'],
    [[{ actor: 'bob' }, { actor: 'cy', name: 'taken' }], 'ALREADY_EXISTS'],
    [[...to, { actor: 'dee' }], 'CAPACITY_EXCEEDED'],
  ]) {
    expect(await refusal(lease.broadcast({ to: recipients }))).toMatchObject({ code });
  }
  expect([await root.info(), (await baton.list()).sessions.length]).toEqual([before, 2]);
});

it('makes no child, and unlocks, when a name is taken while it prepares', async () => {
  const { baton, root, lease } = await deployRoot();
  let undone = false;
  const prepare = ({ undo }) => {
    undo(() => {
      undone = true;
    });
    return baton.create({ id: 'root~taken' });
  };
  await refusal(lease.broadcast({ to: [{ actor: 'bob' }, { actor: 'cy', name: 'taken' }], prepare }));
  expect([await childrenOf(root), await statusOf(root), undone]).toEqual([[], 'idle', true]);
});

it('gives the recipient of a single handoff a sub-session, within the width', async () => {
  const { baton, lease } = await deployRoot();
  const handoff = () => lease.handoff({ to: { actor: 'bob' }, subSession: { name: 'review' } });
  await baton.project().configure({ maxDelegationWidth: 0 });
  expect(await refusal(handoff())).toMatchObject({ code: 'CAPACITY_EXCEEDED', dimension: 'width' });
  await baton.project().configure({ maxDelegationWidth: 1 });
  expect(await handoff()).toEqual({ ownerVersion: 1, children: ['root~review'] });
  expect(await baton.session('root~review').info()).toMatchObject({
    currentActor: 'bob',
    lineage: { kind: 'user_handoff' },
  });
});

it("takes only a sub-session's own options in a handoff, and names it by default", async () => {
  const { lease } = await deployRoot();
  const handOff = (subSession) => lease.handoff({ to: { actor: 'bob' }, subSession });
  expect(await refusal(handOff({ actor: 'cy' }))).toMatchObject({ code: 'INVALID_INPUT' });
  expect(await handOff({ name: undefined })).toMatchObject({ children: [expect.stringMatching(/^root~handoff-/)] });
});
