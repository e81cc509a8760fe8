import type { RunnableConfig } from '@langchain/core/runnables';
import {
  type Checkpoint,
  type CheckpointMetadata,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  type DeltaChannelHistory,
  maxChannelVersion,
  type SerializerProtocol,
  TASKS,
} from '@langchain/langgraph-checkpoint';
import type { CheckpointEntry, Packed } from './entries.js';
import type { Thread } from './thread.js';

export function configOf(thread: unknown, ns: string, id: string): RunnableConfig {
  return { configurable: { thread_id: thread, checkpoint_ns: ns, checkpoint_id: id } };
}

/** Turns a thread's entries back into what LangGraph stored. */
export class Loader {
  readonly #thread: Thread;
  readonly #serde: SerializerProtocol;

  constructor(thread: Thread, serde: SerializerProtocol) {
    this.#thread = thread;
    this.#serde = serde;
  }

  async value<Value>(packed: Packed): Promise<Value> {
    return this.#serde.loadsTyped(...(await this.#thread.unpack(packed)));
  }

  async tuple(threadId: unknown, entry: CheckpointEntry): Promise<CheckpointTuple> {
    const { ns, id, parent } = entry;
    const values: [string, unknown][] = [];
    for (const [channel, packed] of await this.#thread.valuesOf(entry))
      values.push([channel, await this.value(packed)]);
    const checkpoint: Checkpoint = {
      ...(await this.value<Checkpoint>(entry.rest)),
      id,
      channel_values: Object.fromEntries(values),
      channel_versions: { ...entry.versions },
    };
    if (checkpoint.v < 4 && parent !== undefined) await this.#addSends(checkpoint, await this.#thread.find(ns, parent));
    return {
      config: configOf(threadId, ns, id),
      checkpoint,
      metadata: await this.value<CheckpointMetadata>(entry.metadata),
      pendingWrites: await this.#writes(entry),
      ...(parent !== undefined && { parentConfig: configOf(threadId, ns, parent) }),
    };
  }

  /** The channel's writes along the checkpoint's ancestors, back to the nearest that has its value. */
  async history(entry: CheckpointEntry | undefined, channel: string): Promise<DeltaChannelHistory> {
    const steps: CheckpointPendingWrite[][] = [];
    const seed: { seed?: unknown } = {};
    const visited = new Set<CheckpointEntry>();
    for (let at = entry; at && !('seed' in seed); ) {
      at = await this.#thread.find(at.ns, at.parent);
      if (!at || visited.has(at)) break;
      visited.add(at);
      steps.push(await this.#writes(at, channel));
      const values = await this.#thread.valuesOf(at);
      if (values.has(channel)) seed.seed = await this.value(values.get(channel));
    }
    return { ...seed, writes: steps.reverse().flat() };
  }

  async #writes(entry: CheckpointEntry, only?: string): Promise<CheckpointPendingWrite[]> {
    const writes: CheckpointPendingWrite[] = [];
    for (const { task, channel, value } of this.#thread.writesOf(entry)) {
      if (only === undefined || channel === only) writes.push([task, channel, await this.value(value)]);
    }
    return writes;
  }

  /** Before format 4, a checkpoint's sends were among its parent's writes. */
  async #addSends(checkpoint: Checkpoint, parent: CheckpointEntry | undefined): Promise<void> {
    const versions = Object.values(checkpoint.channel_versions);
    checkpoint.channel_values[TASKS] = parent ? (await this.#writes(parent, TASKS)).map(([, , send]) => send) : [];
    checkpoint.channel_versions[TASKS] = versions.length > 0 ? maxChannelVersion(...versions) : 1;
  }
}
