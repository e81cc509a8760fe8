import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { copyFile, rm, stat, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type Git, workspaceFailed } from './git.js';

/*
 * A snapshot is a commit outside every branch, shaped like a stash. Its tree has the files. Its parents are the
 * branch's head; a commit of the index; and the snapshots that it follows from. That last link keeps every state
 * that was ever recorded reachable from the newest ref, and gives two related workspaces their merge base.
 */

/** A worktree, and the folder where git keeps its HEAD and index. */
export interface Checkout {
  git: Git;
  gitFolder: string;
}

/** All that a worktree holds, as ids of git objects. */
export interface Contents {
  head: string;
  /** The tree of what is staged. */
  index: string;
  /** The tree of the files, tracked or not. */
  files: string;
  /** The other side of a merge that is not yet committed. */
  merging?: string;
}

export interface Snapshot extends Contents {
  commit: string;
}

/** Runs `action` on a copy of the index, so that the user's own is neither changed nor locked. */
export async function withScratchIndex<Result>(
  { git, gitFolder }: Checkout,
  action: (scratch: Git) => Promise<Result>,
): Promise<Result> {
  const index = join(gitFolder, 'index');
  const copy = `${index}-${randomUUID()}`;
  try {
    if (existsSync(index)) {
      // Git trusts a file's times only if they are older than the index, so the copy must not look newer.
      const seconds = Math.floor((await stat(index)).mtimeMs / 1000);
      await copyFile(index, copy);
      await utimes(copy, seconds, seconds);
    }
    return await action(git.with({ env: { GIT_INDEX_FILE: copy } }));
  } finally {
    await rm(copy, { force: true });
  }
}

/** Sets the index entries of `paths` to what `tree` has. */
export async function takePaths(scratch: Git, tree: string, paths: string[]): Promise<void> {
  if (paths.length === 0) return;
  const pathspecs = paths.map((path) => `:(literal)${path}`).join('\0');
  await scratch.run(['reset', '--quiet', tree, '--pathspec-from-file=-', '--pathspec-file-nul'], pathspecs);
}

export async function readContents(checkout: Checkout): Promise<Contents> {
  const { git, gitFolder } = checkout;
  const has = (name: string): boolean => existsSync(join(gitFolder, name));
  if (has('rebase-merge') || has('rebase-apply')) {
    // The commits still to be replayed are in no tree, and would be lost.
    throw workspaceFailed('snapshot', 'A rebase is under way in the workspace. Finish or abort it first.');
  }
  const head = await git.run(['rev-parse', '--verify', 'HEAD']);
  const merging = has('MERGE_HEAD') ? await git.resolve('MERGE_HEAD') : undefined;
  return withScratchIndex(checkout, async (scratch) => {
    const index = await scratch.run(['write-tree']).catch(async () => {
      // A tree cannot hold a conflict. The file keeps its markers, and counts as not staged.
      const unmerged = await scratch.run(['diff-files', '--name-only', '--diff-filter=U', '-z']);
      await takePaths(scratch, head, unmerged.split('\0').filter(Boolean));
      return scratch.run(['write-tree']);
    });
    await scratch.run(['add', '--all']);
    return { head, index, files: await scratch.run(['write-tree']), merging };
  });
}

export function sameContents(one: Contents, other: Contents): boolean {
  return (['head', 'index', 'files', 'merging'] as const).every((part) => one[part] === other[part]);
}

export async function writeSnapshot(git: Git, contents: Contents, after: (string | undefined)[]): Promise<Snapshot> {
  const index = await git.commit(contents.index, [contents.head, contents.merging], 'Baton: index');
  const commit = await git.commit(contents.files, [contents.head, index, ...after], 'Baton: snapshot');
  return { ...contents, commit };
}

export async function readSnapshot(git: Git, commit: string): Promise<Snapshot> {
  const parts = await git.run(['rev-parse', `${commit}^{tree}`, `${commit}^2^{tree}`, `${commit}^2^@`]);
  const [files = '', index = '', head = '', merging] = parts.split('\n');
  return { commit, head, index, files, merging };
}

/** Fills an empty worktree whose HEAD is already in place. */
export async function restoreContents(
  { git, gitFolder }: Checkout,
  { files, index, merging }: Contents,
): Promise<void> {
  await git.run(['read-tree', '--reset', '-u', files]);
  if (index !== files) await git.run(['read-tree', '--reset', index]);
  if (merging) await writeFile(join(gitFolder, 'MERGE_HEAD'), `${merging}\n`);
}
