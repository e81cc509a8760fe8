import { execFileSync } from 'node:child_process';
import {
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';

// No identity and no other setting of whoever runs the tests.
process.env.GIT_CONFIG_GLOBAL = '/dev/null';
process.env.GIT_CONFIG_NOSYSTEM = '1';

export function git(cwd: string, ...args: string[]) {
  const identity = ['-c', 'user.name=Test', '-c', 'user.email=test@example.com'];
  return execFileSync('git', [...identity, ...args], { cwd, encoding: 'utf8', stdio: 'pipe' }).trimEnd();
}

export function write(folder: string, files: Record<string, string | Buffer>) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
}

export const read = (folder: string, name: string) => readFileSync(join(folder, name), 'utf8');

export function commit(folder: string, files: Record<string, string>, message = 'Edit') {
  write(folder, files);
  git(folder, 'add', '--', ...Object.keys(files));
  git(folder, 'commit', '-m', message);
}

/** All that a user can see of a worktree. */
export function picture(folder: string) {
  const files: Record<string, string> = {};
  for (const name of readdirSync(folder, { recursive: true, encoding: 'utf8' })) {
    const path = join(folder, name);
    const status = lstatSync(path);
    if (status.isSymbolicLink()) files[name] = `-> ${readlinkSync(path)}`;
    else if (status.isFile() && name !== '.git') files[name] = `${status.mode & 0o100} ${readFileSync(path, 'hex')}`;
  }
  return {
    files,
    index: git(folder, 'ls-files', '--stage'),
    status: git(folder, 'status', '--porcelain=v2', '--branch'),
  };
}

export const refs = (folder: string, prefix = 'refs') =>
  git(folder, 'for-each-ref', '--format=%(refname)', prefix).split('\n').filter(Boolean);

export const LINES = 'one\ntwo\nthree\nfour\nfive\nsix\nseven\n';

/** A bare remote with one commit on `main`, and a way to clone it for each host. */
export function sharedRemote() {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'baton-git-')));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  const remote = join(root, 'remote.git');
  git(root, 'init', '--bare', '--template=', '--initial-branch=main', remote);
  const clone = (name: string) => {
    git(root, 'clone', '--no-local', '--template=', remote, name);
    return join(root, name);
  };
  const seed = clone('seed');
  commit(seed, { 'a.txt': LINES, 'b.txt': 'b\n', 'c.txt': 'c\n', '.gitignore': '*.log\n' }, 'Begin');
  git(seed, 'push', 'origin', 'HEAD:main');
  return { root, remote, seed, clone };
}
