import { chmodSync, existsSync, mkdirSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { withoutCredentials } from '../../../src/features/workspaces/git/git.js';
import { Repository } from '../../../src/features/workspaces/git/repository.js';
import { workspaceKey } from '../../../src/features/workspaces/git/state.js';
import { commit, git, LINES, picture, read, refs, sharedRemote, write } from './hosts.js';

const key = workspaceKey('acme', 'fix-login');
const ownerNamed = (id: string) => ({ deployment: 'test', tenant: 'acme', id, incarnation: '1' });

async function twoHosts() {
  const shared = sharedRemote();
  const [cloneA, cloneB] = [shared.clone('a'), shared.clone('b')];
  const [a, b] = await Promise.all([Repository.at({ repository: cloneA }), Repository.at({ repository: cloneB })]);
  return { ...shared, cloneA, cloneB, a, b };
}

function expectUntouched(clone: string) {
  expect(git(clone, 'worktree', 'list').split('\n')).toHaveLength(1);
  expect(refs(clone).filter((ref) => ref.includes('baton'))).toEqual([]);
  expect(existsSync(`${clone}.worktrees`) ? readdirSync(`${clone}.worktrees`) : []).toEqual([]);
}

describe('crossing hosts', () => {
  test('the next host gets commits, staged, changed and new files, deletions, modes and links', async () => {
    const { a, b, remote } = await twoHosts();
    const first = await a.open({ key, fence: 1, label: 'fix' });
    expect(await first.inspect()).toMatchObject({ exists: true, ref: `baton/fix-${key}`, dirty: false });
    commit(first.path, { 'done.txt': 'done' });
    write(first.path, { 'a.txt': 'staged', 'forced.log': 'ignored but staged' });
    git(first.path, 'add', '--force', 'a.txt', 'forced.log');
    write(first.path, { 'a.txt': 'changed again', 'new/ü "x"\n.bin': Buffer.from([0, 255, 13, 10]), '-rf': '' });
    rmSync(join(first.path, 'b.txt'));
    write(first.path, { 'b.txt/now-a-folder': 'x' });
    chmodSync(join(first.path, 'c.txt'), 0o755);
    symlinkSync('a.txt', join(first.path, 'link'));
    const before = picture(first.path);

    const state = await first.save();
    expect(picture(first.path)).toEqual(before);
    expect(refs(remote)).toEqual([`refs/baton/${key}/1`, 'refs/heads/main']);

    const second = await b.open({ key, fence: 2, from: state });
    expect(picture(second.path)).toEqual(before);
    expect(git(second.path, 'log', '--format=%s')).toBe('Edit\nBegin');
    expect(await second.inspect()).toEqual({ exists: true, ref: state.branch, head: state.head, dirty: true });
    expect(await second.save()).toEqual(state);

    write(second.path, { 'more.txt': 'more' });
    write(first.path, { 'stale.txt': 'never saved' });
    const back = await a.open({ key, fence: 3, from: await second.save() });
    expect(picture(back.path)).toEqual(picture(second.path));
    expect(await first.inspect()).toEqual({ exists: false });
  });

  test('a fenced host can neither replace nor lose what is recorded', async () => {
    const { a, b, remote, clone } = await twoHosts();
    const fenced = await a.open({ key, fence: 1 });
    write(fenced.path, { 'a.txt': 'recorded' });
    const recorded = await fenced.save();
    write(fenced.path, { 'a.txt': 'pushed, never recorded' });
    await fenced.save();
    git(remote, 'gc', '--prune=now');

    const successor = await b.open({ key, fence: 2, from: recorded });
    expect(read(successor.path, 'a.txt')).toBe('recorded');
    write(successor.path, { 'a.txt': 'successor' });
    const latest = await successor.save();
    await b.prune(latest);
    expect(refs(remote, 'refs/baton')).toEqual([`refs/baton/${key}/2`]);

    write(fenced.path, { 'a.txt': 'late' });
    await a.prune(await fenced.save());
    await a.forget(key, 1);
    git(remote, 'gc', '--prune=now');
    const third = await Repository.at({ repository: clone('c') });
    expect(read((await third.open({ key, fence: 3, from: latest })).path, 'a.txt')).toBe('successor');
    expect(read((await third.open({ key, fence: 4, from: recorded })).path, 'a.txt')).toBe('recorded');
  });

  test('on a shared clone, a fenced lease leaves the worktree and branch of its successor alone', async () => {
    const { a } = await twoHosts();
    const fenced = await a.open({ key, fence: 1 });
    const state = await fenced.save();
    const successor = await a.open({ key, fence: 2, from: state });
    commit(successor.path, { 'new.txt': 'new' });
    const before = picture(successor.path);
    await expect(fenced.save()).rejects.toMatchObject({ code: 'WORKSPACE_FAILED', operation: 'save' });
    await expect(a.open({ key, fence: 1, from: state })).rejects.toMatchObject({ code: 'LEASE_LOST' });
    await fenced.close();
    expect(picture(successor.path)).toEqual(before);
  });

  test('an unfinished merge goes on, and an unfinished rebase is refused', async () => {
    const { a, b } = await twoHosts();
    const first = await a.open({ key, fence: 1 });
    git(first.path, 'switch', '-c', 'side');
    commit(first.path, { 'b.txt': 'side\n' });
    git(first.path, 'switch', first.branch);
    commit(first.path, { 'b.txt': 'ours\n' });
    expect(() => git(first.path, 'merge', 'side')).toThrow();
    const second = await b.open({ key, fence: 2, from: await first.save() });
    expect(read(second.path, 'b.txt')).toContain('<<<<<<<');
    await expect(second.publish()).rejects.toThrow(/merge is under way/);
    commit(second.path, { 'b.txt': 'both\n' });
    expect(git(second.path, 'rev-parse', 'HEAD^2')).toBe(git(first.path, 'rev-parse', 'side'));

    git(first.path, 'merge', '--abort');
    expect(() => git(first.path, 'rebase', 'side')).toThrow();
    await expect(first.save()).rejects.toThrow(/rebase is under way/);
  });

  test('a base is taken from the remote before the stale clone', async () => {
    const { a, seed, cloneA } = await twoHosts();
    commit(seed, { 'b.txt': 'newer' });
    git(seed, 'push', 'origin', 'HEAD:main');
    expect(read((await a.open({ key, fence: 1 })).path, 'b.txt')).toBe('newer');
    const old = git(cloneA, 'rev-parse', 'HEAD');
    expect(read((await a.open({ key, fence: 2, from: old })).path, 'b.txt')).toBe('b\n');
  });

  test('sessions open, save and close at once on one clone', async () => {
    const { cloneA, remote } = await twoHosts();
    // A Repository each, as separate processes would have.
    await Promise.all(
      Array.from({ length: 8 }, async (_, n) => {
        const repository = await Repository.at({ repository: cloneA });
        const own = workspaceKey(`s${n}`);
        const first = await repository.open({ key: own, fence: 1 });
        write(first.path, { 'n.txt': `${n}` });
        const [state] = await Promise.all([first.save(), first.save()]);
        const second = await repository.open({ key: own, fence: 2, from: state });
        expect(read(second.path, 'n.txt')).toBe(`${n}`);
        await repository.forget(own, 2);
        await second.close();
      }),
    );
    expectUntouched(cloneA);
    expect(refs(remote)).toEqual(['refs/heads/main']);
  });
});

describe('merging', () => {
  async function family(prepare = (_path: string) => {}) {
    const hosts = await twoHosts();
    const parent = await hosts.a.open({ key, fence: 1 });
    prepare(parent.path);
    const from = await parent.save();
    const spawn = (name: string) => hosts.b.open({ key: workspaceKey(name), fence: 1, from, label: name });
    return { ...hosts, parent, spawn };
  }

  test("children's work is committed, the parent's stays as it was, and a repeat does nothing", async () => {
    const { parent, spawn, b } = await family((path) => write(path, { 'notes.txt': 'mine', 'draft.txt': LINES }));
    const [one, two] = [await spawn('one'), await spawn('two')];
    commit(one.path, { 'a.txt': LINES.replace('one', 'ONE') }, 'Child commit');
    write(two.path, { 'a.txt': LINES.replace('four', 'FOUR'), 'draft.txt': LINES.replace('one', 'ONE') });
    rmSync(join(two.path, 'c.txt'));
    write(parent.path, { 'a.txt': LINES.replace('seven', 'SEVEN'), 'b.txt': 'staged', 'notes.txt': 'mine, edited' });
    git(parent.path, 'add', 'b.txt');

    const states = [await one.save(), await two.save()];
    for (const state of states) expect(await parent.merge(state)).toMatchObject({ merged: true });
    expect(read(parent.path, 'a.txt')).toBe('ONE\ntwo\nthree\nFOUR\nfive\nsix\nSEVEN\n');
    expect(read(parent.path, 'draft.txt')).toBe(LINES.replace('one', 'ONE'));
    expect(git(parent.path, 'show', 'HEAD:a.txt')).toBe('ONE\ntwo\nthree\nFOUR\nfive\nsix\nseven');
    expect(git(parent.path, 'status', '--short')).toBe(' M a.txt\nM  b.txt\n?? notes.txt');
    expect(existsSync(join(parent.path, 'c.txt'))).toBe(false);
    expect(git(parent.path, 'log', '--format=%s').split('\n').sort()).toEqual([
      'Begin',
      'Child commit',
      `Merge ${one.branch}`,
      `Merge ${two.branch}`,
    ]);

    write(parent.path, { 'a.txt': 'rewritten since' });
    await b.forget(workspaceKey('two'), 1);
    const next = await b.open({ key, fence: 2, from: await parent.save() });
    for (const state of states) expect(await next.merge(state)).toMatchObject({ merged: true });
    expect(picture(next.path)).toEqual(picture(parent.path));
  });

  test('a conflict names the files and changes nothing, and the child can try again', async () => {
    const { parent, spawn } = await family();
    const child = await spawn('child');
    write(child.path, { 'a.txt': 'child', 'ü new.txt': 'child', 'fine.txt': 'fine' });
    commit(parent.path, { 'a.txt': 'parent' });
    write(parent.path, { 'ü new.txt': 'parent', 'b.txt': 'staged' });
    git(parent.path, 'add', 'b.txt');
    const before = picture(parent.path);
    expect(await parent.merge(await child.save())).toEqual({ merged: false, conflicts: ['a.txt', 'ü new.txt'] });
    expect(picture(parent.path)).toEqual(before);

    write(child.path, { 'a.txt': LINES });
    rmSync(join(child.path, 'ü new.txt'));
    expect(await parent.merge(await child.save())).toMatchObject({ merged: true });
    expect(read(parent.path, 'fine.txt')).toBe('fine');
  });
});

describe('publishing', () => {
  test('as a branch: once, without snapshots in its history, and never over other commits', async () => {
    const { a, b, remote, seed } = await twoHosts();
    const first = await a.open({ key, fence: 1 });
    write(first.path, { 'new.txt': 'new' });
    const recorded = await first.save();
    const options = { branch: 'fix/login', message: 'Fix login' };
    const result = await first.publish(options);
    expect(result).toEqual({ published: true, branch: 'fix/login', commit: git(remote, 'rev-parse', 'fix/login') });
    expect(await first.inspect()).toMatchObject({ dirty: false });

    git(join(seed, '../b'), 'config', 'user.name', 'Another host');
    const second = await b.open({ key, fence: 2, from: recorded });
    expect(await second.publish(options)).toEqual(result);
    write(second.path, { 'new.txt': 'newer' });
    await second.publish({ ...options, message: 'More' });
    expect(git(remote, 'log', '--format=%s', 'fix/login')).toBe('More\nFix login\nBegin');

    write(first.path, { 'other.txt': 'other' });
    await expect(first.publish(options)).rejects.toThrow(/has other commits/);
  });

  test('onto main: racing sessions all land, and a conflict changes nothing', async () => {
    const { a, b, remote } = await twoHosts();
    const open = async (name: string, file: string) => {
      const worktree = await (name < 'c' ? a : b).open({ key: workspaceKey(name), fence: 1 });
      write(worktree.path, { [file]: name });
      return worktree;
    };
    const [late, ...racers] = await Promise.all([open('z', 'x'), open('a', 'x'), open('b', 'y'), open('c', 'z')]);
    for (const result of await Promise.all(racers.map((each) => each.publish({ to: 'main' })))) {
      expect(result).toMatchObject({ published: true, branch: 'main' });
    }
    expect(git(remote, 'show', 'main:x', 'main:y', 'main:z')).toBe('abc');

    const [tip, before] = [git(remote, 'rev-parse', 'main'), picture(late.path)];
    expect(await late.publish({ to: 'main' })).toEqual({ published: false, branch: 'main', conflicts: ['x'] });
    expect(await racers[0].publish({ to: 'main' })).toMatchObject({ commit: tip });
    expect([git(remote, 'rev-parse', 'main'), picture(late.path)]).toEqual([tip, before]);
  });
});

describe('cleaning up', () => {
  test("a sweep removes what dead leases left, and neither a live lease's nor the user's", async () => {
    const { a, cloneA, root } = await twoHosts();
    const live = await a.open({ key, fence: 1, owner: ownerNamed('live') });
    const dead = await a.open({ key: workspaceKey('dead'), fence: 1, owner: ownerNamed('dead') });
    rmSync(join(dead.path, '.git'));
    git(cloneA, 'worktree', 'add', '-b', 'baton/mine', join(root, 'mine'));

    const restarted = await Repository.at({ repository: cloneA });
    expect(await restarted.sweep(({ owner }) => owner?.id === 'live')).toEqual([dead.path]);
    expect(existsSync(dead.path)).toBe(false);
    expect(refs(cloneA, 'refs/heads/baton')).toEqual(['refs/heads/baton/mine', `refs/heads/${live.branch}`]);
    expect(await live.inspect()).toMatchObject({ exists: true });
    await dead.close();
    expect(await restarted.sweep(() => true)).toEqual([]);
  });

  test('a failed open leaves nothing, and does not block the next', async () => {
    const { a, b, cloneB } = await twoHosts();
    const first = await a.open({ key, fence: 1 });
    write(first.path, { '.gitattributes': 'b.txt filter=broken\n' });
    const from = await first.save();
    git(cloneB, 'config', 'filter.broken.smudge', 'false');
    git(cloneB, 'config', 'filter.broken.required', 'true');
    const failure = { code: 'WORKSPACE_FAILED', operation: 'git read-tree', cause: expect.any(Error) };
    await expect(b.open({ key, fence: 2, from })).rejects.toMatchObject(failure);
    expectUntouched(cloneB);
    await expect(b.open({ key, fence: 2, from: 'missing' })).rejects.toMatchObject({ code: 'INVALID_INPUT' });
    const lost = { ...from, snapshot: 'f'.repeat(40) };
    await expect(b.open({ key, fence: 2, from: lost })).rejects.toThrow(/not on the remote/);
    expectUntouched(cloneB);
    git(cloneB, 'config', '--remove-section', 'filter.broken');
    expect(await (await b.open({ key, fence: 2, from })).inspect()).toMatchObject({ exists: true });
  });
});

describe('bad input', () => {
  test('names that git could misread, and folders that will not do, are refused', async () => {
    const { a, cloneA, root } = await twoHosts();
    const refused = { code: 'INVALID_INPUT' };
    for (const name of [
      '',
      '-D',
      '--force',
      '../x',
      '/x',
      'a..b',
      'a b',
      'a:b',
      'x.lock',
      '.x',
      'a\0',
      '@{1}',
      'a\n',
    ]) {
      await expect(a.open({ key, fence: 1, label: name }), name).rejects.toMatchObject({ ...refused, path: 'label' });
      await expect(a.open({ key, fence: 1, from: name }), name).rejects.toThrow(/plain git name/);
    }
    expectUntouched(cloneA);
    await expect((await a.open({ key, fence: 1 })).publish({ branch: '+main' })).rejects.toMatchObject(refused);

    mkdirSync(join(cloneA, 'inner'));
    for (const repository of [root, join(root, 'missing'), join(cloneA, 'inner'), join(cloneA, 'a.txt')]) {
      await expect(Repository.at({ repository })).rejects.toMatchObject({ ...refused, path: 'repository' });
    }
    await expect(Repository.at({ repository: cloneA, folder: join(cloneA, 'w') })).rejects.toMatchObject(refused);
    await expect(Repository.at({ repository: cloneA, remote: '--all' })).rejects.toMatchObject(refused);
  });

  test('a remote that wants a password or never answers fails without a prompt or a secret', async () => {
    const repository = sharedRemote().seed;
    const controller = new AbortController();
    const server = createServer((request, response) => {
      if (request.url?.startsWith('/abort')) controller.abort(new Error('enough'));
      else if (!request.url?.startsWith('/silent')) response.writeHead(401, { 'WWW-Authenticate': 'Basic' }).end();
    });
    await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
    onTestFinished(() => void server.close());
    const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
    const open = async (remote: string, options = {}, signal?: AbortSignal) =>
      (await Repository.at({ repository, remote, ...options })).open({ key, fence: 1, signal }).catch((error) => error);

    for (const remote of [`http://me:hunter2@${address}/r`, `http://hunter2@${address}/r`]) {
      const error = await open(remote);
      expect(error).toMatchObject({ code: 'WORKSPACE_FAILED', operation: 'git ls-remote' });
      expect(inspect(error)).not.toContain('hunter2');
    }
    expect((await open(`http://${address}/abort`, {}, controller.signal)).message).toMatch(/stopped: enough/);
    expect((await open(`http://${address}/silent`, { timeoutMs: 500 })).message).toMatch(/more than 500 ms/);
    expectUntouched(repository);
    expect(withoutCredentials("at 'https://me:p@ss@host/r?token=x' now")).toBe("at 'https://host/r' now");
  });
});
