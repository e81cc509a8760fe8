import { type Git, workspaceFailed } from './git.js';
import { mergeTrees } from './merge.js';
import type { Remote } from './remote.js';
import type { Snapshot } from './snapshot.js';

/** The branch that has the work and its last commit, or the files that kept the work from it. */
export type PublishResult =
  { published: true; branch: string; commit: string } | { published: false; branch: string; conflicts: string[] };

export interface Destination {
  remote: Remote;
  branch: string;
  /** Whether to merge with commits that others have put there. */
  merge: boolean;
  /** A local ref to fetch into. */
  scratchRef: string;
}

const MAX_PUSHES = 10;

/** The snapshot's files as a commit on its head. Every host makes the same commit, so a repeat is recognised. */
export async function commitFiles(git: Git, { commit, head, files }: Snapshot, message: string): Promise<string> {
  if (files === (await git.run(['rev-parse', `${head}^{tree}`]))) return head;
  const header = await git.run(['cat-file', 'commit', commit]);
  const [, name = '', email = '', date = ''] = /^author (.*) <(.*)> (.+)$/m.exec(header) ?? [];
  const env = Object.fromEntries(
    ['AUTHOR', 'COMMITTER'].flatMap((role) => [
      [`GIT_${role}_NAME`, name],
      [`GIT_${role}_EMAIL`, email],
      [`GIT_${role}_DATE`, date],
    ]),
  );
  return git.with({ env }).commit(files, [head], message);
}

export async function pushWork(git: Git, work: string, message: string, to: Destination): Promise<PublishResult> {
  const { remote, branch } = to;
  const fetchTip = (): Promise<string | undefined> => remote.fetch([`refs/heads/${branch}`], to.scratchRef);
  let tip = await fetchTip();
  for (let pushes = 1; ; pushes++) {
    if (tip && (await git.contains(tip, work))) return { published: true, branch, commit: tip };
    let commit = work;
    if (tip && !(await git.contains(work, tip))) {
      if (!to.merge) {
        throw workspaceFailed('publish', `The remote's branch ${branch} has other commits. Choose another name.`);
      }
      const { tree, conflicts } = await mergeTrees(git, tip, work);
      if (conflicts.length > 0) return { published: false, branch, conflicts };
      commit = await git.commit(tree, [tip, work], message);
    }
    try {
      await remote.pushBranch(commit, branch);
      return { published: true, branch, commit };
    } catch (error) {
      // Only a branch that has moved meanwhile is worth another try.
      const before = tip;
      tip = await fetchTip();
      if (tip === before || pushes === MAX_PUSHES) throw error;
    }
  }
}
