import { readFields } from '../../core/log/info.js';
import { valueEvent } from '../../core/log/values.js';
import type { Tenure } from '../../core/ownership/tenure.js';
import { describeFailure } from '../../core/telemetry.js';
import { BatonError } from '../../util/errors.js';
import { Serial } from '../../util/serial.js';
import { validate } from '../../util/validate.js';
import { projectLog, readSettings } from '../projects/settings.js';
import { completeCoder, requireApproval } from './coder.js';
import type { PublishResult } from './git/publish.js';
import type { Repository } from './git/repository.js';
import type { WorkspaceState } from './git/state.js';
import {
  type MergeResult,
  type PublishOptions,
  publishOptionsSchema,
  type WorkspaceStatus,
  type Worktree,
} from './git/worktree.js';
import { hasEnded, type Saved, STANDING_FIELDS, WORKSPACE } from './saved.js';
import { sweepRemote } from './sweep.js';

/** What a workspace is made of. */
interface Parts {
  repository: Repository;
  worktree: Worktree;
  key: string;
  recorded: Saved | undefined;
  keepOnFailure: boolean;
}

/** A session's git worktree on this host. It lasts as long as the lease, and its saved work follows the session. */
export class Workspace {
  /** The folder to work in. Each lease has its own. */
  readonly path: string;
  /** The local branch that it opens on, the same on every host. */
  readonly branch: string;
  readonly #tenure: Tenure;
  readonly #parts: Parts;
  readonly #serial = new Serial();
  #disposed = false;
  #saveFailed = false;

  /** @internal */
  constructor(tenure: Tenure, parts: Parts) {
    this.path = parts.worktree.path;
    this.branch = parts.worktree.branch;
    this.#tenure = tenure;
    this.#parts = parts;
    tenure.savers.add(this.#beforeLeaving);
    if (tenure.signal.aborted) this.#afterLease();
    else tenure.signal.addEventListener('abort', this.#afterLease);
  }

  /** @internal */
  get disposed(): boolean {
    return this.#disposed;
  }

  /** Whether the worktree is there, what it is on, and whether it has uncommitted changes. */
  inspect(): Promise<WorkspaceStatus> {
    return this.#parts.worktree.inspect();
  }

  /**
   * Makes the work as it is now what any next owner gets, uncommitted and untracked files included. It adds no commit
   * to the branch. A release, handoff, spawn or report does it too.
   */
  save(): Promise<WorkspaceState> {
    return this.#serial.run(() => this.#save());
  }

  /**
   * Commits what is uncommitted and pushes the work, by default where the project's `publishTo` says. It is safe to
   * repeat after a takeover. A coder session must have been approved, and becomes `merged`.
   */
  async publish(options: PublishOptions = {}): Promise<PublishResult> {
    const checked = validate(publishOptionsSchema, options, 'options');
    const tenure = this.#tenure;
    return this.#serial.run(async () => {
      const state = await this.#save();
      const fields = await readFields(tenure, ['project', 'state', 'lifecycle']);
      const isCoder = fields.lifecycle?.name === 'coder';
      if (isCoder) await requireApproval(tenure, fields.state, state);
      const { publishTo } = await readSettings(projectLog(tenure.runtime, tenure.ref.tenant, fields.project ?? ''));
      // The last moment at which the log can refuse a fenced host.
      await tenure.write([{ type: 'baton.publishing', snapshot: state.snapshot }]);
      const result = await this.#parts.worktree.publish(
        { ...checked, to: checked.to ?? publishTo },
        tenure.signal,
        state,
      );
      if (!result.published || (isCoder && fields.state === 'merged')) return result;
      await (isCoder ? completeCoder(tenure, result.branch, result.commit) : this.#save());
      return result;
    });
  }

  /** Removes the worktree and all saved work, for good. Harmless when they are gone. */
  dispose(): Promise<void> {
    return this.#serial.run(async () => {
      if (!this.#disposed) await this.#tenure.write([valueEvent(WORKSPACE, undefined)]);
      else if (!(await this.inspect()).exists) return;
      await this.#discard();
    });
  }

  /** @internal Gives up a workspace that could not be saved for the first time. */
  async abandon(cause: unknown): Promise<never> {
    [this.#disposed, this.#saveFailed] = [true, false];
    await this.#tidy('remove the worktree', this.#parts.worktree.close());
    throw cause;
  }

  /** @internal The result is not yet saved. */
  take(state: WorkspaceState, message: string | undefined): Promise<MergeResult> {
    return this.#serial.run(async () => {
      const result = await this.#parts.worktree.merge(state, { message, signal: this.#tenure.signal });
      if (result.merged) await this.warnOfLfsPointers();
      return result;
    });
  }

  /** @internal */
  warnOfLfsPointers(): Promise<void> {
    const { runtime, ref, signal } = this.#tenure;
    const warn = (files: string[]): void => {
      if (files.length === 0) return;
      const facts = { count: files.length, first: files[0] };
      runtime.telemetry.log('warn', ref, 'Git LFS files were not downloaded, and hold their pointers', facts);
    };
    return this.#tidy('look for Git LFS pointers', this.#parts.worktree.lfsPointers(signal).then(warn));
  }

  /** @internal Removes the saved work of a session and its descendants, where they have ended. */
  sweepTree(root: string): Promise<void> {
    const { runtime, ref } = this.#tenure;
    const inTree = ({ tenant, id }: { tenant: string; id: string }): boolean =>
      tenant === ref.tenant && `${id}~`.startsWith(`${root}~`);
    return this.#tidy('remove saved work', sweepRemote(runtime, this.#parts.repository, inTree));
  }

  async #save(): Promise<WorkspaceState> {
    const { repository, worktree, recorded, keepOnFailure } = this.#parts;
    const { signal, ref } = this.#tenure;
    signal.throwIfAborted();
    if (this.#disposed) {
      throw new BatonError('INVALID_TRANSITION', 'This workspace has been disposed of. Open a new one.', {
        session: ref.id,
      });
    }
    const state = await worktree.save(signal).catch((error: unknown) => {
      this.#saveFailed = !signal.aborted;
      throw error;
    });
    this.#saveFailed = false;
    if (state.snapshot === recorded?.snapshot && keepOnFailure === recorded.keepOnFailure) return state;
    const saved = { ...state, keepOnFailure };
    await this.#tenure.write([valueEvent(WORKSPACE, saved)]);
    this.#parts.recorded = saved;
    if (recorded && recorded.fence < state.fence) await this.#tidy('prune saved work', repository.prune(state, signal));
    return state;
  }

  async #discard(): Promise<void> {
    const { repository, worktree, key } = this.#parts;
    this.#disposed = true;
    await repository.forget(key, this.#tenure.fence);
    await worktree.close();
  }

  readonly #beforeLeaving = (): Promise<unknown> =>
    this.#serial.run(async () => {
      const tenure = this.#tenure;
      if (this.#disposed) return;
      await tenure.settled();
      if (!(await hasEnded(tenure, await readFields(tenure, STANDING_FIELDS)))) return this.#save();
      await this.#tidy('remove the workspace', this.#discard());
      return this.sweepTree(tenure.ref.id);
    });

  readonly #afterLease = (): void => {
    const { runtime, ref } = this.#tenure;
    if (this.#saveFailed) runtime.telemetry.log('error', ref, 'unsaved work stays until a sweep', { path: this.path });
    else if (!this.#disposed) void this.#tidy('remove the worktree', this.#parts.worktree.close());
  };

  /** What tidying leaves undone, a sweep does. */
  async #tidy(what: string, work: Promise<unknown>): Promise<void> {
    const { runtime, ref } = this.#tenure;
    await work.catch((error: unknown) =>
      runtime.telemetry.log('warn', ref, `could not ${what}`, describeFailure(error)),
    );
  }
}
