import type { Log } from '../core/log/log.js';
import { checkValue, checkWithValues } from '../core/log/values.js';
import type { Appended } from '../core/log/write.js';
import { seqSchema, type WriteOptions, writeSchema } from '../core/options.js';
import type { LeaseAppendOptions } from '../core/ownership/append-options.js';
import { leaseAppendSchema } from '../core/ownership/append-options.js';
import { renewNow, tokenOf } from '../core/ownership/detached.js';
import type { Holder } from '../core/ownership/holder.js';
import { type InboxOptions, readInbox } from '../core/ownership/inbox.js';
import type { Tenure } from '../core/ownership/tenure.js';
import {
  type Attachment,
  type AttachmentSource,
  type AttachOptions,
  attach,
} from '../features/attachments/attachments.js';
import { sealReport } from '../features/delegation/deliverables.js';
import {
  type BroadcastOptions,
  broadcast,
  type HandedOff,
  type HandoffOptions,
  handOff,
} from '../features/delegation/recipients.js';
import { type SpawnOptions, spawn } from '../features/delegation/spawn.js';
import {
  type CheckpointOptions,
  checkpoint,
  type RewindOptions,
  type Rewound,
  rewind,
} from '../features/history/rewind.js';
import { PlanWriter } from '../features/plans/calls.js';
import { recordResponse, type StepOptions, step, type WorkFunction } from '../features/steps/steps.js';
import { type TransitionOptions, transition } from '../features/supervision/lifecycle.js';
import { type AskOptions, ask } from '../features/supervision/questions.js';
import { type RunOptions, run } from '../features/supervision/runs.js';
import type { RemoteAttempt } from '../features/turns/remote/attempt.js';
import { Coder } from '../features/workspaces/coder.js';
import type { Merged } from '../features/workspaces/merge-back.js';
import type { WorkspaceOptions } from '../features/workspaces/open.js';
import type { Workspace } from '../features/workspaces/workspace.js';
import { checkEvents } from '../model/batch.js';
import type { NewEvent, SessionRecord } from '../model/events.js';
import type { Report } from '../model/report.js';
import type { TypedValues } from '../model/working-state.js';
import { validate } from '../util/validate.js';
import type { Session } from './session.js';

/** What only the owner may do. Once the lease is lost, every write is refused with `LEASE_LOST`. */
export class Lease {
  readonly session: Session;
  /** Greater than that of every earlier lease on the session. Other systems can refuse a stale owner by it. */
  readonly fence: number;
  /** Aborts when the lease ends, and before Redis would let another host take over. */
  readonly signal: AbortSignal;
  readonly #tenure: Tenure;
  readonly #handleOf: (log: Log<Holder>) => Session;

  /** @internal */
  constructor(tenure: Tenure, handleOf: (log: Log<Holder>) => Session, session?: Session) {
    this.session = session ?? handleOf({ runtime: tenure.runtime, ref: tenure.ref });
    this.fence = tenure.fence;
    this.signal = tenure.signal;
    this.#tenure = tenure;
    this.#handleOf = handleOf;
  }

  get ownerVersion(): number {
    return this.#tenure.ownerVersion;
  }

  /** Stands for a lease taken `onBehalfOf` another program. The newest also notices a failover that lost its writes. */
  get token(): string {
    return tokenOf(this.#tenure);
  }

  /** Renews now, and resolves the seq of the latest cancellation, or 0. Only a lease `onBehalfOf` another needs it. */
  renew(): Promise<{ cancelSeq: number }> {
    return renewNow(this.#tenure);
  }

  /** @internal The turn that another program runs under this lease. See `Baton.claimTurn`. */
  async attempt(): Promise<RemoteAttempt> {
    const { RemoteAttempt } = await import('../features/turns/remote/attempt.js');
    return new RemoteAttempt(this.#tenure);
  }

  /** Appends one batch, whole or not at all, and resolves once Redis holds it. Appends keep their call order. */
  append(events: NewEvent | readonly NewEvent[], options?: LeaseAppendOptions): Promise<Appended> {
    // Not an async function: its extra promise would show on the hot path.
    try {
      if (options === undefined) return this.#tenure.write(checkEvents(events));
      const { values, ...conditions } = validate(leaseAppendSchema, options, 'options');
      return this.#tenure.write(checkWithValues(events, values), conditions);
    } catch (error) {
      this.#tenure.runtime.telemetry.refused(error);
      return Promise.reject(error);
    }
  }

  /** The input that has not been acknowledged, oldest first. It ends when there is no more, or with the lease. */
  inbox(options: InboxOptions = {}): AsyncGenerator<SessionRecord> {
    return readInbox(this.#tenure, options);
  }

  /** Acknowledges all input up to `seq`. */
  async ack(seq: number, options: WriteOptions = {}): Promise<void> {
    await this.#tenure.write([], {
      ...validate(writeSchema, options, 'options'),
      ack: validate(seqSchema, seq, 'seq'),
    });
  }

  /** Sets a named value of up to 1 MiB, or with `undefined` unsets it. */
  set<Name extends string>(
    name: Name,
    value: (Name extends keyof TypedValues ? TypedValues[Name] : unknown) | undefined,
    options?: Omit<LeaseAppendOptions, 'values'>,
  ): Promise<void>;
  async set(name: string, value: unknown, options: WriteOptions = {}): Promise<void> {
    const { values: _, ...conditions } = validate(leaseAppendSchema, options, 'options');
    await this.#tenure.write([checkValue(name, value)], conditions);
  }

  /** Writes the plan that `session.plan()` reads. */
  get plan(): PlanWriter {
    return new PlanWriter(this.#tenure);
  }

  /** Records the progress of a session with the `coder` lifecycle, and asks for its approval. */
  get coder(): Coder {
    return new Coder(this.#tenure);
  }

  /** As `session.attach`, but refused once the lease is lost. */
  attach(content: AttachmentSource, options: Omit<AttachOptions, 'actor'> = {}): Promise<Attachment> {
    return attach(this.#tenure, content, options, this.#tenure);
  }

  /** Opens the session's git workspace on this host, as it was last saved on any. */
  async workspace(options: WorkspaceOptions): Promise<Workspace> {
    const { workspaceOf } = await import('../features/workspaces/open.js');
    return workspaceOf(this.#tenure, options);
  }

  /** Runs `fn` as the session's active run. If the session is cancelled, its signal aborts and this throws `CANCELLED`. */
  run<Result>(fn: WorkFunction<Result>, options: RunOptions = {}): Promise<Result> {
    return run(this.#tenure, fn, options);
  }

  /** Runs `fn` once in the session's life: after it has finished, any owner gets its result, which must be JSON. */
  step<Result>(key: string, fn: WorkFunction<Result>, options: StepOptions = {}): Promise<Result> {
    return step(this.#tenure, key, fn, options);
  }

  /** Calls a model once for a request: after that, any owner gets the recorded response. */
  record<Response>(request: object, call: WorkFunction<Response>): Promise<Response> {
    return recordResponse(this.#tenure, request, call);
  }

  /** Marks a point to rewind to or fork at. */
  checkpoint(options: CheckpointOptions = {}): Promise<{ index: number; seq: number }> {
    return checkpoint(this.#tenure, options);
  }

  /** Takes messages, values and steps back to a checkpoint. The log keeps what was undone. */
  rewind(options: RewindOptions): Promise<Rewound> {
    return rewind(this.#tenure, options);
  }

  /** Opens a question, in place of any that is open. Release the lease to wait: the answer comes as input. */
  ask(options: AskOptions | string): Promise<{ id: string }> {
    return ask(this.#tenure, options);
  }

  /** Moves the session's lifecycle to another state. */
  transition(state: string, options: TransitionOptions = {}): Promise<void> {
    return transition(this.#tenure, state, options);
  }

  /** Starts a sub-session, unless it has one of that name. Its report comes as input: `baton.child_finished`. */
  async spawn(options: SpawnOptions): Promise<Session> {
    return this.#handleOf(await spawn(this.#tenure, options));
  }

  /** Ends a sub-session's work, and tells its parent. */
  report(report: Partial<Report> = {}, options: WriteOptions = {}): Promise<void> {
    return sealReport(this.#tenure, report, options);
  }

  /** Merges the work of a `merge_back` sub-session into this session's workspace. It is safe to repeat. */
  async merge(child: Session | string, options: WriteOptions & { message?: string } = {}): Promise<Merged> {
    const { mergeChild } = await import('../features/workspaces/merge-back.js');
    return mergeChild(this.#tenure, child, options);
  }

  /** Declines the work of a `merge_back` sub-session. It is safe to repeat. */
  async reject(child: Session | string, options: WriteOptions & { reason?: string } = {}): Promise<void> {
    const { rejectChild } = await import('../features/workspaces/merge-back.js');
    return rejectChild(this.#tenure, child, options);
  }

  /** Hands the session over, which ends this lease. If that fails, the lease still works. */
  handoff(options: HandoffOptions): Promise<HandedOff> {
    return handOff(this.#tenure, this.#tenure, options);
  }

  /** Gives each recipient a sub-session, all or none. This lease goes on. */
  broadcast(options: BroadcastOptions): Promise<Required<HandedOff>> {
    return broadcast(this.#tenure, this.#tenure, options);
  }

  /**
   * Finishes the appends under way and frees the session. It is harmless when the lease is already gone.
   * With `requeue` the work is unfinished, and the session's pool is offered it.
   */
  release(options?: { requeue?: boolean }): Promise<void> {
    return this.#tenure.end(options?.requeue ? 'drain' : 'done');
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }
}
