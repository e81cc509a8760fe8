import { spawnSync } from 'node:child_process';
import { renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { pino } from 'pino';
import { describe, expect, test } from 'vitest';
import { Repository } from '../../../src/features/workspaces/git/repository.js';
import { workspaceKey } from '../../../src/features/workspaces/git/state.js';
import { deploy } from '../../support/deployment.js';
import { slowTests } from '../../support/servers.js';
import { commit, git, picture, read, refs, sharedRemote, write } from './hosts.js';

const hasLfs = spawnSync('git', ['lfs', 'version']).status === 0;
const key = workspaceKey('acme', 'logo');

/** A remote whose `main` has one Git LFS file, and a way to make a host of it. */
function lfsRemote() {
  const shared = sharedRemote();
  git(shared.seed, 'lfs', 'install', '--local');
  commit(shared.seed, { '.gitattributes': '*.png filter=lfs diff=lfs merge=lfs -text\n', 'base.png': 'base' });
  git(shared.seed, 'push', 'origin', 'HEAD:main');
  const host = async (name: string, { lfs = true, remote = undefined, storage = undefined } = {}) => {
    const repository = shared.clone(name);
    if (lfs) git(repository, 'lfs', 'install', '--local');
    if (storage) git(repository, 'config', 'lfs.storage', storage);
    return Repository.at({ repository, remote });
  };
  return { ...shared, host };
}

describe.skipIf(!hasLfs)('Git LFS (skipped where git-lfs is not installed)', () => {
  test('the next host gets each version of a file: committed, staged and changed', async () => {
    const { host, remote } = lfsRemote();
    const first = await (await host('a')).open({ key, fence: 1 });
    await first.save();
    commit(first.path, { 'logo.png': 'committed' });
    write(first.path, { 'logo.png': 'staged' });
    git(first.path, 'add', 'logo.png');
    write(first.path, { 'logo.png': 'changed', 'new/ü shot.png': 'untracked', 'code.ts': 'work' });
    const state = await first.save();
    expect(git(remote, 'show', `${state.snapshot}:logo.png`)).toMatch(/^version https:/);

    const second = await (await host('b')).open({ key, fence: 2, from: state });
    expect(picture(second.path)).toEqual(picture(first.path));
    expect(await second.inspect()).not.toHaveProperty('lfsPointers');
    expect(await second.save()).toEqual(state);
    git(second.path, 'checkout', '--', 'logo.png');
    expect(read(second.path, 'logo.png')).toBe('staged');
    git(second.path, 'checkout', 'HEAD', '--', 'logo.png');
    expect(read(second.path, 'logo.png')).toBe('committed');
  });

  test.runIf(slowTests)(
    "a child's files are merged and published, through a remote that is given by its URL",
    async () => {
      const { host, root } = lfsRemote();
      // It has the commits of `origin`, and none of its objects.
      git(root, 'clone', '--bare', '--template=', 'remote.git', 'shared.git');
      const remote = `file://${join(root, 'shared.git')}`;
      const parent = await (await host('a', { remote })).open({ key, fence: 1 });
      const from = await parent.save();
      const child = await (await host('b', { remote })).open({ key: workspaceKey('child'), fence: 1, from });
      write(child.path, { 'logo.png': 'drawn' });

      expect(await parent.merge(await child.save())).toMatchObject({ merged: true });
      expect([read(parent.path, 'base.png'), read(parent.path, 'logo.png')]).toEqual(['base', 'drawn']);
      expect(await parent.publish({ to: 'main' }, undefined, await parent.save())).toMatchObject({ published: true });
    },
  );

  test('a file that cannot be downloaded stays a pointer, is listed, and is not lost', async () => {
    const { host, remote, root } = lfsRemote();
    const first = await (await host('a')).open({ key, fence: 1 });
    write(first.path, { 'logo.png': 'drawn', 'code.ts': 'work' });
    const state = await first.save();
    renameSync(join(remote, 'lfs'), join(root, 'away'));

    const b = await host('b');
    const second = await b.open({ key, fence: 2, from: state });
    expect(read(second.path, 'code.ts')).toBe('work');
    expect(await second.inspect()).toMatchObject({ lfsPointers: ['base.png', 'logo.png'] });
    write(second.path, { 'code.ts': 'more' });
    const third = await (await host('c', { lfs: false })).open({ key, fence: 3, from: await second.save() });
    expect(await third.inspect()).toMatchObject({ lfsPointers: ['base.png', 'logo.png'] });
    write(third.path, { 'plain.png': 'no filter' });
    const later = await third.save();

    rmSync(join(remote, 'lfs'), { recursive: true, force: true });
    renameSync(join(root, 'away'), join(remote, 'lfs'));
    const fourth = await b.open({ key, fence: 4, from: later });
    expect(['logo.png', 'plain.png', 'code.ts'].map((name) => read(fourth.path, name))).toEqual([
      'drawn',
      'no filter',
      'more',
    ]);
  });

  test.runIf(slowTests)('a lease that opens a workspace without a file logs a warning', async () => {
    const { remote, clone } = lfsRemote();
    rmSync(join(remote, 'lfs'), { recursive: true });
    const repository = clone('a');
    git(repository, 'lfs', 'install', '--local');
    const lines = [];
    const { baton } = await deploy({
      logger: pino({ level: 'warn' }, { write: (line) => lines.push(JSON.parse(line)) }),
    });
    const lease = await (await baton.create()).acquire();
    await lease.workspace({ repository });
    expect(lines).toMatchObject([{ msg: expect.stringContaining('Git LFS'), count: 1, first: 'base.png' }]);
    await lease.release();
  });

  test.runIf(slowTests)('a save whose upload fails pushes no snapshot, and the next one uploads it all', async () => {
    const { host, remote } = lfsRemote();
    const first = await (await host('a', { storage: 'elsewhere' })).open({ key, fence: 1 });
    write(first.path, { 'logo.png': 'drawn' });
    rmSync(join(remote, 'lfs'), { recursive: true });
    write(remote, { lfs: 'not a folder' });
    await expect(first.save()).rejects.toMatchObject({ code: 'WORKSPACE_FAILED', operation: 'git lfs' });
    expect(refs(remote, 'refs/baton')).toEqual([]);

    rmSync(join(remote, 'lfs'));
    write(first.path, { 'code.ts': 'work' });
    const second = await (await host('b')).open({ key, fence: 2, from: await first.save() });
    expect(read(second.path, 'logo.png')).toBe('drawn');
  });
});
