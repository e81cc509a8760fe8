import { type Git, workspaceFailed } from './git.js';
import { type Checkout, type Contents, type Snapshot, takePaths, withScratchIndex } from './snapshot.js';

/** Merges two commits in the object store alone: no file, index or ref changes. */
export async function mergeTrees(
  git: Git,
  ours: string,
  theirs: string,
): Promise<{ tree: string; conflicts: string[] }> {
  const args = ['merge-tree', '--write-tree', '--name-only', '--no-messages', '-z', ours, theirs];
  const { code, stdout } = await git.exit(args, [0, 1]);
  const [tree, ...conflicts] = stdout.split('\0').filter(Boolean);
  if (tree === undefined || (code === 1 && conflicts.length === 0)) {
    throw workspaceFailed(
      'git merge-tree',
      `Git cannot merge ${theirs} into ${ours}, and names no file. Merge by hand.`,
    );
  }
  return { tree, conflicts };
}

/**
 * What the parent would hold with the child's work merged in, or the files that conflict. The child's changes,
 * committed or not, go into one new commit. What the parent had not committed stays so, but for lines that the
 * child has built on.
 */
export async function planMerge(
  checkout: Checkout,
  parent: Snapshot,
  child: Snapshot,
  message: string,
): Promise<Contents | { conflicts: string[] }> {
  const { git } = checkout;
  const { tree: files, conflicts } = await mergeTrees(git, parent.commit, child.commit);
  if (conflicts.length > 0) return { conflicts };

  const withChildsChanges = async (tree: string): Promise<string> => {
    if (tree === parent.files) return files;
    // Standing on the parent's snapshot, this commit has the same merge base with the child.
    const merged = await mergeTrees(git, await git.commit(tree, [parent.commit], 'Baton: merge side'), child.commit);
    if (merged.conflicts.length === 0) return merged.tree;
    return withScratchIndex(checkout, async (scratch) => {
      await scratch.run(['read-tree', merged.tree]);
      await takePaths(scratch, files, merged.conflicts);
      return scratch.run(['write-tree']);
    });
  };

  const before = await git.run(['rev-parse', `${parent.head}^{tree}`]);
  const committed = await withChildsChanges(before);
  const index = parent.index === before ? committed : await withChildsChanges(parent.index);
  const newCommits = (await git.contains(parent.head, child.head)) ? undefined : child.head;
  if (committed === before && !newCommits) return { head: parent.head, index, files };
  return { head: await git.commit(committed, [parent.head, newCommits], message), index, files };
}

/** Moves a worktree from one state to another. Git refuses, touching nothing, if a file in the way has changed. */
export async function moveContents(checkout: Checkout, from: Contents, to: Contents): Promise<void> {
  if (from.files !== to.files) {
    await withScratchIndex(checkout, async (scratch) => {
      await scratch.run(['read-tree', '--reset', from.files]);
      await scratch.ask(['update-index', '-q', '--refresh']);
      await scratch.run(['read-tree', '-m', '-u', from.files, to.files]);
    });
  }
  await checkout.git.run(['read-tree', '--reset', to.index]);
  await checkout.git.run(['update-ref', 'HEAD', to.head, from.head]);
}
