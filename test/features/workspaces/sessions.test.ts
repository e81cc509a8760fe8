import { existsSync, renameSync } from 'node:fs';
import { describe, expect, test, vi } from 'vitest';
import { Baton } from '../../../src/api/baton.js';
import { moveSubSession } from '../../../src/features/delegation/tree.js';
import { sweepWorkspaces } from '../../../src/index.js';
import { deploy } from '../../support/deployment.js';
import { forkFixture } from '../../support/processes.js';
import { until } from '../../support/until.js';
import { commit, git, picture, read, refs, sharedRemote, write } from './hosts.js';

async function fleet(options = {}) {
  const { remote, clone } = sharedRemote();
  const deployment = await deploy();
  const session = await deployment.baton.create({ id: 's', ...options });
  const [a, b] = [{ repository: clone('a') }, { repository: clone('b') }];
  return { ...deployment, session, remote, a, b, saved: () => refs(remote, 'refs/baton') };
}
const clean = (clone: string) => until(() => refs(clone).every((ref) => !ref.includes('baton')));

describe('a workspace follows its session', () => {
  test('through a failed handoff and a committed one, and leaves nothing behind', async () => {
    const { session, join, a, b, saved } = await fleet();
    const lease = await session.acquire();
    await expect(lease.workspace({ ...a, label: '--force' })).rejects.toMatchObject({ code: 'INVALID_INPUT' });
    await expect(lease.workspace({ repository: `${a.repository}/..` })).rejects.toMatchObject({
      code: 'INVALID_INPUT',
    });
    expect([await session.workspace(), saved()]).toEqual([undefined, []]);
    const [workspace, again] = await Promise.all([lease.workspace(a), lease.workspace(a)]);
    expect(again).toBe(workspace);
    write(workspace.path, { 'a.txt': 'changed', 'new.txt': 'untracked' });

    const to = [{ actor: 'x' }, { actor: 'y' }];
    await expect(lease.broadcast({ to, prepare: () => Promise.reject(new Error('no')) })).rejects.toThrow('no');
    await expect(lease.handoff({ to: { pool: 'gpu' }, timeoutMs: 50 })).rejects.toMatchObject({
      code: 'HANDOFF_TIMEOUT',
    });
    expect(refs(a.repository, 'refs/heads')).toEqual([`refs/heads/${workspace.branch}`, 'refs/heads/main']);
    expect(saved()).toHaveLength(2);

    write(workspace.path, { 'last.txt': 'just before' });
    const before = picture(workspace.path);
    const claimed = (await join()).session('s');
    await lease.handoff({ to: { actor: 'bob' } });
    const next = await claimed.acquire();
    const arrived = await next.workspace(b);
    expect(picture(arrived.path)).toEqual(before);
    await clean(a.repository);
    expect(existsSync(workspace.path)).toBe(false);

    await arrived.dispose();
    await arrived.dispose();
    await next.release();
    expect([await session.workspace(), saved(), await arrived.inspect()]).toEqual([undefined, [], { exists: false }]);
  });

  test("after a kill, as last saved, and the dead host's leftovers are swept", async () => {
    const { baton, session, env, a, b, saved } = await fleet();
    const host = forkFixture(new URL('open-and-wait.mjs', import.meta.url), { args: [a.repository], env });
    const { path } = await host.next('working');
    await host.stop();
    const lease = await session.acquire({ waitMs: 20_000 });
    const workspace = await lease.workspace(b);
    expect(read(workspace.path, 'work.txt')).toBe('saved');

    const nothing = { worktrees: [], sessions: [] };
    expect(await sweepWorkspaces((await deploy()).baton, a)).toEqual(nothing);
    expect(await sweepWorkspaces(baton, b)).toEqual(nothing);
    expect(await sweepWorkspaces(baton, a)).toEqual({ worktrees: [path], sessions: [] });
    await clean(a.repository);
    await lease.release();
    await session.delete();
    expect(await sweepWorkspaces(baton, a)).toEqual({ worktrees: [], sessions: [{ tenant: 'default', id: 's' }] });
    expect(saved()).toEqual([]);
  });

  test('and a fenced host can neither save, publish nor dispose', async () => {
    const { baton, session, join, remote, a, b } = await fleet();
    // As if it had been paused, this host does not hear that its lease is gone.
    vi.spyOn(Baton.runtimeOf(baton).renewals, 'request').mockImplementation(() => {});
    const successor = (await join()).session('s');
    for (const act of ['save', 'publish', 'dispose']) {
      const fenced = await session.acquire({ ttlMs: 600_000 });
      const stale = await fenced.workspace(a);
      await successor.handoff({ expectedOwnerVersion: fenced.ownerVersion, to: { actor: act }, force: true });
      const lease = await successor.acquire();
      write((await lease.workspace(b)).path, { 'a.txt': `successor ${act}` });
      await lease.release();
      const recorded = await session.workspace();

      if (act === 'save') write(stale.path, { 'a.txt': 'stale' });
      expect(fenced.signal.aborted).toBe(false);
      await expect(stale[act]()).rejects.toMatchObject({ code: 'LEASE_LOST' });
      expect(await session.workspace()).toEqual(recorded);
      git(remote, 'gc', '--prune=now');
      expect(git(remote, 'show', `${recorded?.snapshot}:a.txt`)).toBe(`successor ${act}`);
    }
    expect(refs(remote, 'refs/heads')).toEqual(['refs/heads/main']);
  });

  test('and work that cannot be saved stops a handoff, and stays on the disk', async () => {
    const { session, remote, a } = await fleet();
    const lease = await session.acquire();
    const workspace = await lease.workspace(a);
    write(workspace.path, { 'new.txt': 'precious' });
    renameSync(remote, `${remote}.away`);
    await expect(lease.handoff({ to: { actor: 'bob' } })).rejects.toMatchObject({ code: 'WORKSPACE_FAILED' });
    await lease.release();
    expect(await workspace.inspect()).toMatchObject({ exists: true, dirty: true });
  });
});

describe('sub-sessions', () => {
  async function family() {
    const context = await fleet({ lifecycle: 'coder' });
    const lease = await context.session.acquire();
    const workspace = await lease.workspace(context.a);
    write(workspace.path, { 'brief.txt': 'uncommitted' });
    const finished = async (name: string, files: Record<string, string>, options = {}, report = {}) => {
      const child = await lease.spawn({ name, completion: 'merge_back' });
      const held = await child.acquire();
      const { path } = await held.workspace({ ...context.b, base: 'main', ...options });
      expect(read(path, 'brief.txt')).toBe('uncommitted');
      write(path, files);
      await held.report(report);
      await held.release();
      return child;
    };
    return { ...context, lease, workspace, finished };
  }
  const statusOf = async (child) => (await child.info()).lineage.status;

  test('merge, conflict and are rejected; archiving keeps their files, and the end of the tree removes them', async () => {
    const { lease, workspace, finished, remote, saved, session } = await family();
    const [one, two] = [await finished('one', { 'b.txt': 'one' }), await finished('two', { 'b.txt': 'two' })];
    await expect(lease.merge(session)).rejects.toMatchObject({ code: 'INVALID_INPUT' });
    expect([await lease.merge(one), await lease.merge(one.id)]).toEqual([{ status: 'merged' }, { status: 'merged' }]);
    expect([await statusOf(one), await one.workspace(), saved().length]).toEqual(['merged', undefined, 4]);
    expect(git(remote, 'show', `${(await session.workspace())?.head}:b.txt`)).toBe('one');

    const before = picture(workspace.path);
    expect(await lease.merge(two)).toEqual({ status: 'merge_conflict', files: ['b.txt'] });
    expect([await statusOf(two), picture(workspace.path)]).toEqual(['merge_conflict', before]);
    await lease.reject(two, { reason: 'Superseded' });
    await expect(lease.merge(two)).rejects.toMatchObject({ code: 'INVALID_TRANSITION' });
    await two.archive();
    await two.restore();
    expect(await statusOf(two)).toBe('merge_rejected');
    expect(git(remote, 'show', `${(await two.workspace())?.snapshot}:b.txt`)).toBe('two');

    await lease.transition('abandoned');
    await lease.release();
    expect([saved(), existsSync(workspace.path)]).toEqual([[], false]);
    await expect((await session.acquire()).workspace({ repository: remote })).rejects.toMatchObject({
      reason: 'ended',
    });
  });

  test('a next owner finishes a merge that was cut off', async () => {
    const { baton, lease, finished, session, b } = await family();
    const child = await finished('one', { 'b.txt': 'one' });
    const runtime = Baton.runtimeOf(baton);
    await moveSubSession(
      { runtime, ref: runtime.store.keys.session('default', child.id) },
      ['awaiting_merge'],
      'merging',
    );
    await lease.release();
    const next = await session.acquire();
    await expect(next.merge(child)).rejects.toMatchObject({ reason: 'no_workspace' });
    const { path } = await next.workspace(b);
    expect(await next.merge(child)).toEqual({ status: 'merged' });
    expect(read(path, 'b.txt')).toBe('one');
    await next.release();
  });

  test('a failure removes the work unless it is to be kept', async () => {
    const { baton, lease, finished, remote, saved, a } = await family();
    const dropped = await finished('dropped', { 'x.txt': 'x' }, {}, { outcome: 'failed' });
    const kept = await finished('kept', { 'x.txt': 'x' }, { keepWorkspaceOnFailure: true }, { outcome: 'failed' });
    await sweepWorkspaces(baton, a);
    expect([await dropped.workspace(), saved().length]).toEqual([undefined, 4]);
    expect(git(remote, 'show', `${(await kept.workspace())?.snapshot}:x.txt`)).toBe('x');
    await lease.release();
  });
});

test('a coder session keeps its record, and publishes only what was approved', async () => {
  const { session, remote, a } = await fleet({ lifecycle: 'coder' });
  const lease = await session.acquire();
  const contract = { description: 'Fix it', checks: [{ name: 'unit' }] };
  await Promise.all([
    lease.coder.progress({ type: 'intent', intent: 'Fix login', maxIterations: 1 }),
    lease.coder.progress({ type: 'contract_proposed', contract }),
    lease.coder.progress({ type: 'engine_fallback', engine: 'small' }),
    lease.coder.progress({ type: 'iteration_started' }),
    lease.coder.progress({ type: 'check_completed', name: 'unit', passed: false, exitCode: 1 }),
    lease.coder.progress({ type: 'check_completed', name: 'unit', passed: true, exitCode: 0 }),
  ]);
  await expect(lease.coder.progress({ type: 'iteration_started' })).rejects.toMatchObject({
    code: 'CAPACITY_EXCEEDED',
    limit: 1,
  });
  await expect(lease.coder.progress({ type: 'check_completed' })).rejects.toMatchObject({ code: 'INVALID_INPUT' });
  for (const state of ['contract_proposed', 'contract_confirmed', 'running']) await lease.transition(state);

  const workspace = await lease.workspace(a);
  commit(workspace.path, { 'a.txt': 'fixed' });
  const refused = (why: RegExp) => expect(workspace.publish()).rejects.toThrow(why);
  await refused(/not been approved/);
  const first = await lease.coder.requestApproval('Good?', { idempotencyKey: 'first' });
  await refused(/not been approved/);
  await session.answer(first.id, 'reject');
  expect(await lease.coder.requestApproval('Good?', { idempotencyKey: 'first' })).toEqual(first);
  expect((await session.info()).question).toBeUndefined();
  await refused(/not been approved/);
  await session.answer((await lease.coder.requestApproval()).id, 'approve');
  write(workspace.path, { 'sneaked.txt': 'in' });
  await refused(/changed since it was approved/);
  expect(refs(remote, 'refs/heads')).toEqual(['refs/heads/main']);

  const { id } = await lease.coder.requestApproval();
  await expect(session.answer(first.id, 'approve')).rejects.toMatchObject({ reason: 'question_not_open' });
  await session.answer(id, 'approve');
  const result = await workspace.publish();
  expect(await workspace.publish()).toEqual(result);
  await lease.release();
  expect(refs(remote)).toEqual([`refs/heads/${workspace.branch}`, 'refs/heads/main']);
  expect((await session.info()).state).toBe('merged');
  expect(await session.coder()).toEqual({
    intent: 'Fix login',
    maxIterations: 1,
    iterations: 1,
    engine: 'small',
    contract,
    checks: [{ name: 'unit', passed: true, exitCode: 0 }],
    resultBranch: workspace.branch,
  });
});
