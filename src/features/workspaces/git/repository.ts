import { z } from 'zod';
import { BatonError } from '../../../util/errors.js';
import { invalid, validate } from '../../../util/validate.js';
import { type Claim, Clone, onDisk } from './clone.js';
import { readSnapshot, restoreContents } from './snapshot.js';
import {
  fenceSchema,
  keySchema,
  labelSchema,
  type Owner,
  refSchema,
  type WorkspaceState,
  workspaceStateSchema,
} from './state.js';
import { Worktree } from './worktree.js';

/** Where a host keeps its git workspaces. */
export interface RepositoryOptions {
  /** This host's clone. */
  repository: string;
  /** The remote that all hosts share, by name or URL. The default is `origin`. */
  remote?: string;
  /** Where worktrees go, outside the clone. The default is `<repository>.worktrees`. */
  folder?: string;
  /** How long one git command may take. The default is ten minutes. */
  timeoutMs?: number;
}

export interface OpenOptions {
  /** The session, from `workspaceKey`, and the fence of the lease. */
  key: string;
  fence: number;
  /**
   * The session's recorded state, to go on with; another session's, to begin as a copy of; or a branch, tag or
   * commit, looked for on the remote and then in the clone. The default is the remote's default branch.
   */
  from?: WorkspaceState | string;
  /** A new workspace's branch is `baton/<label>-<key>`. */
  label?: string;
  /** Given back by `sweep` and `owners`. */
  owner?: Owner;
  signal?: AbortSignal;
}

const pathSchema = z.string().regex(/^[^\0]+$/, 'must be a path');

export const repositoryOptionsSchema = z.strictObject({
  repository: pathSchema,
  remote: z
    .string()
    .regex(/^[^-\0\n][^\0\n]*$/, "must be the name or URL of a remote, and not begin with '-'")
    .optional(),
  folder: pathSchema.optional(),
  timeoutMs: z.int32().positive().optional(),
});

/**
 * A host's workspaces. It knows nothing of leases but their fences: each lease pushes to a ref of its own, the caller
 * records the state in the session's fenced log, and only then may the caller `prune` or `forget`.
 */
export class Repository {
  readonly #clone: Clone;

  private constructor(clone: Clone) {
    this.#clone = clone;
  }

  static async at(options: RepositoryOptions): Promise<Repository> {
    const {
      remote = 'origin',
      timeoutMs = 600_000,
      ...paths
    } = validate(repositoryOptionsSchema, options, 'workspaces');
    return new Repository(await onDisk('open', () => Clone.find({ ...paths, remote, timeoutMs })));
  }

  /** Makes the lease's worktree, in place of any that the session had on this host. A failure leaves nothing. */
  async open({ owner, signal, ...options }: OpenOptions): Promise<Worktree> {
    const key = validate(keySchema, options.key, 'key');
    const fence = validate(fenceSchema, options.fence, 'fence');
    const label = validate(labelSchema, options.label ?? 'work', 'label');
    const from =
      typeof options.from === 'object'
        ? validate(workspaceStateSchema, options.from, 'from')
        : validate(refSchema.optional(), options.from, 'base');
    const own = typeof from === 'object' && from.key === key ? from : undefined;
    const claim = { key, fence, owner, branch: own?.branch ?? `baton/${label}-${key}` };

    return onDisk('open', async () => {
      await this.#evict(claim);
      try {
        await this.#clone.claim(claim);
        return await (typeof from === 'object' ? this.#restore(claim, from, signal) : this.#begin(claim, from, signal));
      } catch (error) {
        // Should this fail too, the claim stays for a sweep.
        await this.#clone.remove(claim).catch(() => undefined);
        throw error;
      }
    });
  }

  /** Removes the refs of earlier leases, which `recorded` has taken in. It must be in the log already. */
  prune(recorded: WorkspaceState, signal?: AbortSignal): Promise<void> {
    return this.#clone.remote(signal).removeSaved(recorded.key, recorded.fence);
  }

  /** Removes from the remote what the session's leases up to `fence` have saved. The log must no longer name it. */
  forget(key: string, fence = Infinity): Promise<void> {
    return this.#clone.remote().removeSaved(key, fence + 1);
  }

  /** The sessions that have saved work on the remote. */
  owners(): Promise<Owner[]> {
    return this.#clone.remote().owners();
  }

  /** Removes the worktrees and branches of leases that have ended, and gives their paths. Saved work stays. */
  async sweep(isLive: (claim: Claim) => boolean | Promise<boolean>): Promise<string[]> {
    const removed: string[] = [];
    for (const claim of await onDisk('sweep', () => this.#clone.claims())) {
      if (await isLive(claim)) continue;
      await onDisk('sweep', () => this.#clone.remove(claim));
      removed.push(this.#clone.pathOf(claim));
    }
    return removed;
  }

  /** An earlier lease's worktree is never reused: a process of its fenced owner may still be writing there. */
  async #evict({ key, fence }: Claim): Promise<void> {
    const others = (await this.#clone.claims()).filter((other) => other.key === key);
    if (others.some((other) => other.fence > fence)) {
      throw new BatonError('LEASE_LOST', 'A later lease has opened this workspace. Stop working on the session.');
    }
    for (const other of others) await this.#clone.remove(other);
  }

  async #restore(claim: Claim, state: WorkspaceState, signal?: AbortSignal): Promise<Worktree> {
    const clone = this.#clone;
    await clone.remote(signal).fetchSaved(state, clone.heldRefs(claim));
    const snapshot = await readSnapshot(clone.git, state.snapshot);
    await clone.add(claim, snapshot.head);
    await restoreContents(clone.checkout(claim, signal), snapshot);
    return new Worktree(clone, claim, snapshot, state.key === claim.key ? state : undefined);
  }

  async #begin(claim: Claim, named: string | undefined, signal?: AbortSignal): Promise<Worktree> {
    const clone = this.#clone;
    const remote = clone.remote(signal);
    const base = named ?? (await remote.defaultBranch());
    // The remote comes first, because a host's clone is seldom up to date.
    const fetched = await remote.fetch([`refs/heads/${base}`, `refs/tags/${base}`], `${clone.heldRefs(claim)}base`);
    const head = fetched ?? (await clone.git.resolve(base));
    if (head === undefined) throw invalid('base', `neither the remote nor the clone has a commit named ${base}`);
    await clone.add(claim, head);
    await restoreContents(clone.checkout(claim, signal), { head, index: head, files: head });
    return new Worktree(clone, claim);
  }
}
