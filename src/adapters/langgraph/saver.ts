import { randomInt } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { RunnableConfig } from '@langchain/core/runnables';
import {
  BaseCheckpointSaver,
  type ChannelVersions,
  type Checkpoint,
  type CheckpointListOptions,
  type CheckpointMetadata,
  type CheckpointTuple,
  type DeltaChannelHistory,
  ERROR,
  getCheckpointId,
  INTERRUPT,
  type PendingWrite,
  type SerializerProtocol,
  WRITES_IDX_MAP,
} from '@langchain/langgraph-checkpoint';
import type { Baton, Session } from '../../index.js';
import type { Fields } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import { ifFound } from '../shared/errors.js';
import { Mirrors, type Writer } from '../shared/mirror.js';
import { sessionPages } from '../shared/sessions.js';
import type { CheckpointEntry } from './entries.js';
import { leaseOf } from './lease.js';
import { configOf, Loader } from './load.js';
import { loggedOf } from './logged.js';
import type { Dumped } from './packer.js';
import { checkpointChange } from './put.js';
import { keyOf, Thread } from './thread.js';

/** For `new BatonSaver`. */
export interface BatonSaverOptions {
  /** The project of the sessions that it creates, and that `list` searches when given no thread. */
  project?: string;
  serde?: SerializerProtocol;
  /** How many threads it keeps in memory, so that their next turn reads only what is new. The default is 64. */
  cachedThreads?: number;
}

const namespaceOf = (config: RunnableConfig): string => config.configurable?.checkpoint_ns ?? '';
const idOf = (config: RunnableConfig): string | undefined => getCheckpointId(config) || undefined;
const hasThread = (config: RunnableConfig): boolean => config.configurable?.thread_id !== undefined;

/** A LangGraph checkpointer. Each thread is the session of the same id. Run with `leased` to have one host at a time. */
export class BatonSaver extends BaseCheckpointSaver {
  readonly #baton: Baton;
  readonly #project: string | undefined;
  readonly #threads: Mirrors<Thread>;

  constructor(baton: Baton, { project, serde, cachedThreads }: BatonSaverOptions = {}) {
    super(serde);
    this.#baton = baton;
    this.#project = project;
    this.#threads = new Mirrors((session) => new Thread(session), cachedThreads);
  }

  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    if (!hasThread(config)) return undefined;
    const [ns, asked] = [namespaceOf(config), idOf(config)];
    const tuple = await this.#threads.of(this.#sessionOf(config)).read(async (thread) => {
      const id = asked ?? (await thread.latestId(ns));
      const entry = await thread.find(ns, id);
      if (asked === undefined) thread.tips.add(keyOf(ns, id));
      else thread.tips.delete(keyOf(ns, id));
      return entry && new Loader(thread, this.serde).tuple(config.configurable?.thread_id, entry);
    });
    // A run that resumes starts its nodes before it stores anything, so this is the last chance to ask Redis.
    await leaseOf(config)?.renew();
    return tuple;
  }

  async *list(config: RunnableConfig, options: CheckpointListOptions = {}): AsyncGenerator<CheckpointTuple> {
    const { before = {}, filter = {}, limit = Infinity } = options;
    const [ns, id, beforeId] = [config.configurable?.checkpoint_ns, idOf(config), idOf(before)];
    const wanted = (entry: CheckpointEntry): boolean =>
      (ns === undefined || entry.ns === ns) && (!id || entry.id === id) && (!beforeId || entry.id < beforeId);
    let left = limit;
    if (left <= 0) return;
    for await (const session of this.#sessionsOf(config)) {
      const mirror = this.#threads.of(session);
      const [thread, entries] = await mirror.read(async (thread) => [thread, await thread.all()] as const);
      const loader = new Loader(thread, this.serde);
      for (const entry of entries.filter(wanted)) {
        const tuple = await mirror.inOrder(async () => {
          const metadata = await loader.value<Fields>(entry.metadata);
          const passes = Object.entries(filter).every(([key, value]) => isDeepStrictEqual(metadata[key], value));
          return passes ? loader.tuple(config.configurable?.thread_id ?? session.id, entry) : undefined;
        });
        if (!tuple) continue;
        yield tuple;
        if (--left <= 0) return;
      }
    }
  }

  async put(
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: ChannelVersions,
  ): Promise<RunnableConfig> {
    const session = this.#sessionOf(config);
    const { id, channel_values: values, channel_versions: versions, ...fields } = checkpoint;
    const [ns, parent] = [namespaceOf(config), idOf(config)];
    const dumpChannel = async (channel: string): Promise<[string, Dumped | undefined]> => [
      channel,
      Object.hasOwn(values, channel) ? await this.serde.dumpsTyped(values[channel]) : undefined,
    ];
    // Serialised at once, since the graph goes on changing its messages.
    const dumped = soon([
      this.serde.dumpsTyped(fields),
      this.serde.dumpsTyped(metadata),
      Promise.all(Object.keys(newVersions).map(dumpChannel)),
    ] as const);
    let written: Thread | undefined;
    await this.#threads.of(session).write(this.#writerOf(config, session), async (thread) => {
      const [rest, metadata, changed] = await dumped;
      written = thread;
      return checkpointChange(thread, {
        session: session.id,
        ns,
        id,
        parent,
        versions,
        changed: new Map(changed),
        metadata,
        rest,
        logged: loggedOf(config),
      });
    });
    written?.tips.delete(keyOf(ns, parent));
    written?.tips.add(keyOf(ns, id));
    written?.own.add(keyOf(ns, id));
    return configOf(config.configurable?.thread_id, ns, id);
  }

  async putWrites(config: RunnableConfig, writes: PendingWrite[], task: string, path = ''): Promise<void> {
    const session = this.#sessionOf(config);
    const [ns, checkpoint] = [namespaceOf(config), idOf(config)];
    if (checkpoint === undefined)
      throw invalid('configurable.checkpoint_id', 'name the checkpoint that the writes follow');
    const dumped = soon(writes.map(([, value]) => this.serde.dumpsTyped(value)));
    await this.#threads.of(session).write(this.#writerOf(config, session), async (thread) => {
      const values = await dumped;
      await thread.recall(await thread.find(ns, checkpoint));
      const logged = loggedOf(config);
      const packer = thread.packer(logged);
      const packed = writes.map(([channel], at) => [
        Object.hasOwn(WRITES_IDX_MAP, channel) ? WRITES_IDX_MAP[channel] : at,
        channel,
        packer.pack(values[at] as Dumped, channel),
      ]);
      packer.add({ type: 'langgraph.writes', ns, checkpoint, task, path, writes: packed });
      const finished = writes.every(([channel]) => channel !== INTERRUPT && channel !== ERROR);
      return { events: [...packer.entries, ...((finished && logged?.withdrawalsOf(task)) || [])] };
    });
  }

  /** Deletes the session. */
  async deleteThread(threadId: string): Promise<void> {
    const session = this.#baton.session(String(threadId));
    await this.#threads.of(session).inOrder(() => ifFound(session.delete()));
  }

  override async getDeltaChannelHistory(options: {
    config: RunnableConfig;
    channels: string[];
  }): Promise<Record<string, DeltaChannelHistory>> {
    const { config, channels } = options;
    if (channels.length === 0) return {};
    const ns = namespaceOf(config);
    return this.#threads.of(this.#sessionOf(config)).read(async (thread) => {
      const entry = await thread.find(ns, idOf(config) ?? (await thread.latestId(ns)));
      const loader = new Loader(thread, this.serde);
      const histories: [string, DeltaChannelHistory][] = [];
      for (const channel of channels) histories.push([channel, await loader.history(entry, channel)]);
      return Object.fromEntries(histories);
    });
  }

  /** A counter with a random fraction, so that two forks never give one version to different values. */
  override getNextVersion(current: number | undefined): number {
    return ((Math.floor(current ?? 0) + 1) * 1e6 + randomInt(1e6)) / 1e6;
  }

  #sessionOf(config: RunnableConfig): Session {
    if (!hasThread(config))
      throw invalid('configurable.thread_id', 'name the thread, or pass leased(lease) as the config');
    return leaseOf(config)?.session ?? this.#baton.session(String(config.configurable?.thread_id));
  }

  async *#sessionsOf(config: RunnableConfig): AsyncGenerator<Session> {
    if (hasThread(config)) return yield this.#sessionOf(config);
    for await (const page of sessionPages(this.#baton, this.#project))
      yield* page.map(({ id }) => this.#baton.session(id));
  }

  #writerOf(config: RunnableConfig, { id }: Session): Writer {
    const lease = leaseOf(config);
    return lease ? { lease } : { create: () => this.#baton.open({ id, project: this.#project }) };
  }
}

/** `Promise.all` for a result that is awaited later, or never. */
function soon<Promises extends readonly unknown[]>(
  promises: Promises,
): Promise<{ -readonly [At in keyof Promises]: Awaited<Promises[At]> }> {
  const all = Promise.all(promises);
  all.catch(() => undefined);
  return all;
}
