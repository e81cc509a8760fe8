import { describe, expect, it } from 'vitest';
import { until } from '../../support/until.js';
import {
  at,
  childStatusOf,
  deployRoot,
  eventsOfType,
  FILE,
  finish,
  refusal,
  statusOf,
  TEMPERATURES,
  work,
} from './support.js';

const first = (session) => ({ session, index: 0 });
const deliver = async (lease, name, options = {}) =>
  finish(await lease.spawn({ name, ...options }), { deliverables: [FILE] });

describe.each(TEMPERATURES)('in a %s tree', (temperature) => {
  it('a deliverable is visible within the tree, and within the project only when shared', async () => {
    const deployment = await deployRoot();
    await deliver(deployment.lease, 'a');
    await deliver(deployment.lease, 'b');
    await deployment.lease.release();
    await deployment.baton.create({ id: 'neighbour' });
    await deployment.baton.create({ id: 'outsider', project: 'other' });

    const baton = await at(temperature, deployment, 'root~a');
    const seen = (id, index = 0) =>
      baton
        .session(id)
        .deliverable({ session: 'root~a', index })
        .catch(({ code }) => code);
    const views = () => Promise.all(['root', 'root~b', 'neighbour', 'outsider'].map((id) => seen(id)));
    expect(await views()).toEqual([FILE, FILE, 'NOT_FOUND', 'NOT_FOUND']);
    for (const name of ['default', 'other']) await baton.project(name).configure({ sharedDeliverables: true });
    expect(await views()).toEqual([FILE, FILE, FILE, 'NOT_FOUND']);
    expect(await seen('root', 1)).toBe('NOT_FOUND');
  });

  it('interventions list their ancestors, and refuse cycles and long chains', async () => {
    const deployment = await deployRoot();
    await deployment.baton.project().configure({ maxInterventionDepth: 2 });
    await deliver(deployment.lease, 'a');
    await deliver(deployment.lease, 'b', { intervenes: first('root~a') });
    await deployment.lease.release();

    const lease = await (await at(temperature, deployment, 'root~b')).session('root').acquire();
    const c = await deliver(lease, 'c', { intervenes: first('root~b') });
    expect((await c.info()).lineage.kind).toBe('intervention');
    expect(await c.ancestors()).toEqual([first('root~b'), first('root~a')]);
    const attempt = (name, target) => refusal(lease.spawn({ name, intervenes: first(target) }));
    expect(await attempt('d', 'root~c')).toMatchObject({ dimension: 'intervention_depth', value: 3, limit: 2 });
    expect((await attempt('a', 'root~b')).message).toContain('"root~a" -> "root~b" -> "root~a"');
    expect(await attempt('d', 'nowhere')).toMatchObject({ code: 'NOT_FOUND' });
  });

  it('an archived sub-session stays navigable, and gets its status back', async () => {
    const deployment = await deployRoot();
    const source = await finish(await deployment.lease.spawn({ name: 'c' }), { outcome: 'failed', narrative: 'no' });
    await Promise.all([source.archive(), source.archive()]);
    await deployment.lease.release();

    const baton = await at(temperature, deployment, source.id);
    expect((await baton.session('root').tree()).children).toMatchObject([
      { info: { status: 'archived' }, report: { narrative: 'no' } },
    ]);
    await baton.session(source.id).restore();
    expect(await statusOf(baton.session(source.id))).toBe('failed');
  });
});

it('archives no root, and nothing that is unfinished or waits to be merged', async () => {
  const { root, lease } = await deployRoot();
  const unmerged = await deliver(lease, 'unmerged', { completion: 'merge_back' });
  for (const session of [root, unmerged, await lease.spawn({ name: 'open' })]) {
    expect(await refusal(session.archive())).toMatchObject({ code: 'INVALID_TRANSITION' });
    expect(await refusal(session.restore())).toMatchObject({ code: 'INVALID_TRANSITION' });
  }
});

it('archives by idle time', async () => {
  const { baton, lease } = await deployRoot();
  const children = [await deliver(lease, 'done'), await lease.spawn({ name: 'open' })];
  for (const [archiveSubSessionsAfterMs, expected] of [
    [3_600_000, 'idle'],
    [0, 'archived'],
  ]) {
    await baton.project().configure({ retention: { archiveSubSessionsAfterMs } });
    await work(baton, ['retention']);
    expect(await Promise.all(children.map(childStatusOf))).toEqual([expected, 'pending']);
  }
});

it('archives the oldest over the cap, and counts a restored one as the newest', async () => {
  const { baton, lease } = await deployRoot();
  await baton.project().configure({ retention: { maxFinishedSubSessions: 2 } });
  const children = [];
  const nextMillisecond = (now = Date.now()) => until(() => Date.now() > now, { intervalMs: 1 });
  for (const name of ['z', 'y', 'x']) {
    children.push(await deliver(lease, name));
    await nextMillisecond();
  }
  await work(baton, ['retention']);
  expect(await Promise.all(children.map(statusOf))).toEqual(['archived', 'idle', 'idle']);
  await children[0].restore();
  await work(baton, ['retention']);
  expect(await Promise.all(children.map(statusOf))).toEqual(['idle', 'archived', 'idle']);
});

it('repeats an archiving or a restoring without a change', async () => {
  const { lease } = await deployRoot();
  const child = await finish(await lease.spawn({ name: 'c' }));
  for (const move of ['archive', 'archive', 'restore', 'restore']) await child[move]();
  const moves = await eventsOfType(child, 'baton.sub_session_status');
  expect(moves.map(({ status }) => status)).toEqual(['archived', 'idle']);
});

it('neither merges nor rejects a child that has nothing waiting, and logs nothing', async () => {
  const { root, lease } = await deployRoot();
  const child = await lease.spawn({ name: 'c', completion: 'merge_back' });
  const { lastSeq } = await root.info();
  for (const act of ['merge', 'reject']) {
    expect(await refusal(lease[act](child, { idempotencyKey: 'k' }))).toMatchObject({ code: 'INVALID_TRANSITION' });
  }
  expect(await root.info()).toMatchObject({ lastSeq });
});
