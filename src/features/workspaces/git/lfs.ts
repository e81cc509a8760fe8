import { existsSync } from 'node:fs';
import { lstat, readFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import type { Git } from './git.js';

/*
 * Git stores only a pointer to a Git LFS file. The file's bytes are uploaded by the pre-push hook, which the push of a
 * snapshot skips, so a save uploads them itself.
 */

const MAX_POINTER_BYTES = 1024;
const POINTER = /^version https:\/\/git-lfs\.github\.com\/spec\/v1\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\n/gm;
const OBJECTS_PER_COMMAND = 400;
/** Git LFS looks for objects only on remotes that have a name. */
const REMOTE_ALIAS = 'baton-shared';

/** Git LFS in one clone. Where it is not in use, `git lfs` is never run. */
export class Lfs {
  /** The settings that every git command needs. */
  readonly config: string[];
  readonly #remote: string;
  readonly #objects: string;

  private constructor(remote: string, isNamed: boolean, objects: string) {
    this.#remote = isNamed ? remote : REMOTE_ALIAS;
    this.#objects = objects;
    this.config = [
      ...(isNamed ? [] : [`remote.${REMOTE_ALIAS}.url=${remote}`]),
      // The shared remote need not be the clone's default one.
      'lfs.remote.searchall=true',
      // A file that cannot be had stays a pointer, and does not keep a host from all the rest.
      'lfs.skipdownloaderrors=true',
    ];
  }

  static async of(git: Git, gitFolder: string, remote: string): Promise<Lfs> {
    const listing = (await git.ask(['config', '--null', '--get-regexp', '^(lfs\\.storage|remote\\..*\\.url)$'])) ?? '';
    const settings = new Map(listing.split('\0').map((entry) => entry.split('\n', 2) as [string, string]));
    const objects = resolve(gitFolder, settings.get('lfs.storage') ?? 'lfs', 'objects');
    return new Lfs(remote, settings.has(`remote.${remote}.url`), objects);
  }

  /**
   * Uploads the objects that `commit` and its ancestors point to, but for those of `known`: arguments of `rev-list` that
   * name what the remote has. An object that is not on this disk came from elsewhere, and is not this host's to upload.
   */
  async upload(git: Git, commit: string, known: string[]): Promise<void> {
    if (!existsSync(this.#objects)) return;
    const filters = [
      '--filter=object:type=blob',
      `--filter=blob:limit=${MAX_POINTER_BYTES}`,
      '--filter-provided-objects',
    ];
    const revisions = [commit, '--not', ...known, `--remotes=${this.#remote}`];
    const blobs = await git.run(['rev-list', '--objects', '--no-object-names', ...filters, ...revisions, '--']);
    if (blobs === '') return;
    const contents = await git.run(['cat-file', '--batch'], `${blobs}\n`);
    const named = new Set([...contents.matchAll(POINTER)].map(([, id = '']) => id));
    const ids = [...named].filter((id) => existsSync(join(this.#objects, id.slice(0, 2), id.slice(2, 4), id)));
    for (let start = 0; start < ids.length; start += OBJECTS_PER_COMMAND) {
      await git.run([
        'lfs',
        'push',
        '--object-id',
        '--',
        this.#remote,
        ...ids.slice(start, start + OBJECTS_PER_COMMAND),
      ]);
    }
  }
}

/** The Git LFS files of a worktree that hold their pointer in place of their bytes. */
export async function pointerFiles(git: Git, worktree: string): Promise<string[]> {
  const listing = await git.run(['ls-files', '-z', '--cached', '--others', '--exclude-standard', ':(attr:filter=lfs)']);
  const found: string[] = [];
  for (const name of new Set(listing.split('\0').filter(Boolean))) {
    const path = join(worktree, name);
    const status = await lstat(path).catch(() => undefined);
    if (!status?.isFile() || status.size >= MAX_POINTER_BYTES) continue;
    if ((await readFile(path, 'utf8')).search(POINTER) === 0) found.push(name);
  }
  return found.sort();
}
