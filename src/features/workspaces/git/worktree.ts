import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { Serial } from '../../../util/serial.js';
import { validate } from '../../../util/validate.js';
import { type Claim, type Clone, onDisk } from './clone.js';
import { workspaceFailed } from './git.js';
import { pointerFiles } from './lfs.js';
import { moveContents, planMerge } from './merge.js';
import { commitFiles, type PublishResult, pushWork } from './publish.js';
import { type Checkout, readContents, readSnapshot, type Snapshot, sameContents, writeSnapshot } from './snapshot.js';
import { refSchema, type WorkspaceState, workspaceStateSchema } from './state.js';

/**
 * A worktree as it is now. `ref` is the branch that it is on, or its commit when it is on none. `lfsPointers` lists any
 * Git LFS files that were not downloaded, and hold their pointer instead.
 */
export type WorkspaceStatus =
  { exists: false } | { exists: true; ref: string; head: string; dirty: boolean; lfsPointers?: string[] };

/** The branch's head after a merge, or the files that conflict. */
export type MergeResult = { merged: true; head: string } | { merged: false; conflicts: string[] };

/** Where `workspace.publish` pushes the work. */
export interface PublishOptions {
  /** `branch` keeps the work apart, and `main` merges it into the main branch. The default is the project's `publishTo`. */
  to?: 'branch' | 'main';
  /** The name of that branch. It defaults to the workspace's own, or to the remote's default branch. */
  branch?: string;
  /** The message of the commit that takes in uncommitted work. */
  message?: string;
}

const messageSchema = z.string().regex(/^[^\0]+$/, 'must be text, and not empty');

export const publishOptionsSchema: z.ZodType<PublishOptions> = z.strictObject({
  to: z.enum(['branch', 'main']).optional(),
  branch: refSchema.optional(),
  message: messageSchema.optional(),
});

/** One lease's worktree. Its calls run one at a time. */
export class Worktree {
  readonly path: string;
  readonly branch: string;
  readonly #clone: Clone;
  readonly #claim: Claim;
  readonly #serial = new Serial();
  /** The newest snapshot. The next one follows from it, so that every push is a fast-forward. */
  #tip: Snapshot | undefined;
  #pushed: WorkspaceState | undefined;

  constructor(clone: Clone, claim: Claim, tip?: Snapshot, pushed?: WorkspaceState) {
    this.path = clone.pathOf(claim);
    this.branch = claim.branch;
    this.#clone = clone;
    this.#claim = claim;
    this.#tip = tip;
    this.#pushed = pushed;
  }

  inspect(signal?: AbortSignal): Promise<WorkspaceStatus> {
    return this.#serial.run(async () => {
      if (!this.#exists()) return { exists: false };
      const { git } = this.#clone.checkout(this.#claim, signal);
      const status = await git.run(['status', '--porcelain=v2', '--branch', '--untracked-files=normal']);
      const [, head = '', branch = ''] = /^# branch\.oid (.+)\n# branch\.head (.+)$/m.exec(status) ?? [];
      const ref = branch === '(detached)' ? head : branch;
      const lfsPointers = await this.lfsPointers(signal);
      return { exists: true, ref, head, dirty: /^[^#]/m.test(status), ...(lfsPointers.length > 0 && { lfsPointers }) };
    });
  }

  lfsPointers(signal?: AbortSignal): Promise<string[]> {
    return onDisk('inspect', () => pointerFiles(this.#clone.checkout(this.#claim, signal).git, this.path));
  }

  /** Pushes all that the worktree holds, and moves neither its branch nor its index. Unchanged, it pushes nothing. */
  save(signal?: AbortSignal): Promise<WorkspaceState> {
    return this.#use('save', signal, async (checkout) => {
      const { commit, head, files } = await this.#snapshot(checkout);
      if (this.#pushed?.snapshot === commit) return this.#pushed;
      const { key, fence, branch, owner } = this.#claim;
      const state = { key, fence, branch, head, snapshot: commit, tree: files };
      // Before the ref, so that no snapshot on the remote lacks its objects.
      await this.#clone.lfs.upload(checkout.git, commit, this.#onRemote());
      await this.#clone.remote(signal).pushSaved(state, this.#pushed ? undefined : owner);
      this.#pushed = state;
      return state;
    });
  }

  /** Merges another workspace's saved work. A conflict changes nothing, and neither does a repeat. */
  async merge(from: WorkspaceState, options: { message?: string; signal?: AbortSignal } = {}): Promise<MergeResult> {
    const state = validate(workspaceStateSchema, from, 'state');
    const message = validate(messageSchema, options.message ?? `Merge ${state.branch}`, 'message');
    return this.#use('merge', options.signal, async (checkout) => {
      const { git } = checkout;
      const parent = await this.#settledSnapshot(checkout, 'merge');
      if ((await git.resolve(state.snapshot)) && (await git.contains(parent.commit, state.snapshot))) {
        return { merged: true, head: parent.head };
      }
      await this.#clone.remote(options.signal).fetchSaved(state, this.#clone.heldRefs(this.#claim));
      const merged = await planMerge(checkout, parent, await readSnapshot(git, state.snapshot), message);
      if ('conflicts' in merged) return { merged: false, conflicts: merged.conflicts };
      await this.#move(parent, await writeSnapshot(git, merged, [parent.commit, state.snapshot]));
      return { merged: true, head: merged.head };
    });
  }

  /** Commits what is uncommitted and pushes the work. From one `saved` state, any host may repeat it. */
  async publish(options: PublishOptions = {}, signal?: AbortSignal, saved?: WorkspaceState): Promise<PublishResult> {
    const {
      to,
      branch: named,
      message = `Work of ${this.branch}`,
    } = validate(publishOptionsSchema, options, 'options');
    return this.#use('publish', signal, async (checkout) => {
      const { git } = checkout;
      const remote = this.#clone.remote(signal);
      const snapshot = await this.#settledSnapshot(checkout, 'publish');
      if (saved && saved.snapshot !== snapshot.commit) {
        throw workspaceFailed(
          'publish',
          'The workspace changed while it was being published. Let it rest, and try again.',
        );
      }
      const work = await commitFiles(git, snapshot, message);
      const result = await pushWork(git, work, `Merge ${this.branch}`, {
        remote,
        branch: named ?? (to === 'main' ? await remote.defaultBranch() : this.branch),
        merge: to === 'main',
        scratchRef: `${this.#clone.heldRefs(this.#claim)}destination`,
      });
      if (result.published && work !== snapshot.head) {
        const committed = { head: work, index: snapshot.files, files: snapshot.files };
        await this.#move(snapshot, await writeSnapshot(git, committed, [snapshot.commit]));
      }
      return result;
    });
  }

  /** Removes the worktree and its branch from this host. What was saved stays. Harmless when it is gone. */
  close(): Promise<void> {
    return this.#serial.run(() => onDisk('remove', () => this.#clone.remove(this.#claim)));
  }

  /** What the remote is known to have, for `rev-list`. Each held ref but the tip was fetched from there. */
  #onRemote(): string[] {
    const held = this.#clone.heldRefs(this.#claim);
    return [`--exclude=${held}tip`, `--glob=${held}*`, ...(this.#pushed ? [this.#pushed.snapshot] : [])];
  }

  #exists(): boolean {
    return existsSync(join(this.path, '.git'));
  }

  #use<Result>(
    operation: string,
    signal: AbortSignal | undefined,
    action: (checkout: Checkout) => Promise<Result>,
  ): Promise<Result> {
    return this.#serial.run(async () => {
      if (!this.#exists()) throw workspaceFailed(operation, `The workspace at ${this.path} is gone. Open it again.`);
      return onDisk(operation, () => action(this.#clone.checkout(this.#claim, signal)));
    });
  }

  async #snapshot(checkout: Checkout): Promise<Snapshot> {
    const contents = await readContents(checkout);
    if (this.#tip && sameContents(this.#tip, contents)) return this.#tip;
    return this.#hold(await writeSnapshot(checkout.git, contents, [this.#tip?.commit]));
  }

  async #settledSnapshot(checkout: Checkout, operation: string): Promise<Snapshot> {
    const snapshot = await this.#snapshot(checkout);
    if (!snapshot.merging) return snapshot;
    throw workspaceFailed(operation, `A merge is under way in ${this.path}. Commit or abort it first.`);
  }

  /** Takes no signal: stopping halfway would leave the files and the branch at odds. */
  async #move(from: Snapshot, to: Snapshot): Promise<void> {
    await moveContents(this.#clone.checkout(this.#claim), from, to);
    await this.#hold(to);
  }

  async #hold(snapshot: Snapshot): Promise<Snapshot> {
    await this.#clone.git.run(['update-ref', `${this.#clone.heldRefs(this.#claim)}tip`, snapshot.commit]);
    this.#tip = snapshot;
    return snapshot;
  }
}
