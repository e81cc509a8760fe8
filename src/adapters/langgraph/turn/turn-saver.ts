import type { RunnableConfig } from '@langchain/core/runnables';
import {
  BaseCheckpointSaver,
  type ChannelVersions,
  type Checkpoint,
  type CheckpointListOptions,
  type CheckpointMetadata,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  type PendingWrite,
  RESUME,
} from '@langchain/langgraph-checkpoint';
import type { BatonSaver } from '../saver.js';
import { type GraphRun, scopeOf } from './scope.js';

/** In the metadata of a turn's checkpoints. */
export interface TurnMark {
  /** The same in a retry of the turn. */
  turn: string;
  /** The graph's last step before the turn. */
  after: number;
}

/** The checkpointer of one run: it writes under the turn's lease, and gives each task its answers. */
export class TurnSaver extends BaseCheckpointSaver {
  mark: TurnMark | undefined;
  /** Settles when the last checkpoint has been stored. */
  stored: Promise<unknown> = Promise.resolve();
  readonly #saver: BatonSaver;
  readonly #run: GraphRun;

  constructor(saver: BatonSaver, run: GraphRun) {
    super(saver.serde);
    this.#saver = saver;
    this.#run = run;
  }

  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    const tuple = await this.#saver.getTuple(this.#leased(config));
    const answers = [...this.#run.interrupts.answers].map(
      ([task, values]): CheckpointPendingWrite => [task, RESUME, structuredClone(values)],
    );
    const writes = tuple?.pendingWrites?.filter(([, channel]) => channel !== RESUME) ?? [];
    return tuple && { ...tuple, pendingWrites: [...writes, ...answers] };
  }

  list(config: RunnableConfig, options?: CheckpointListOptions): AsyncGenerator<CheckpointTuple> {
    return this.#saver.list(this.#leased(config), options);
  }

  put(
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    versions: ChannelVersions,
  ): Promise<RunnableConfig> {
    const marked = config.configurable?.checkpoint_ns ? metadata : { ...metadata, baton: this.mark };
    const put = (async () => this.#saver.put(this.#leased(config), checkpoint, marked, versions))();
    this.stored = put;
    return put;
  }

  async putWrites(config: RunnableConfig, writes: PendingWrite[], task: string, path?: string): Promise<void> {
    const kept = writes.filter(([channel]) => channel !== RESUME);
    if (kept.length > 0) await this.#saver.putWrites(this.#leased(config), kept, task, path);
  }

  deleteThread(threadId: string): Promise<void> {
    return this.#saver.deleteThread(threadId);
  }

  override getDeltaChannelHistory(options: {
    config: RunnableConfig;
    channels: string[];
  }): ReturnType<BatonSaver['getDeltaChannelHistory']> {
    return this.#saver.getDeltaChannelHistory({ ...options, config: this.#leased(options.config) });
  }

  override getNextVersion(current: number | undefined): number {
    return this.#saver.getNextVersion(current);
  }

  /** After a stop a node's writes would only say that it was aborted. A sub-agent's namespace is its own in any thread. */
  #leased(config: RunnableConfig): RunnableConfig {
    const { signal, session, lease } = this.#run.turn;
    signal.throwIfAborted();
    const own = { thread_id: session.id, baton_lease: lease, baton_logged: scopeOf(config)?.logged };
    return { configurable: { ...config.configurable, ...own } };
  }
}
