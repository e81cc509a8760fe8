import { createHash } from 'node:crypto';
import { compareWritesSortKeys, writesSortKey } from '@langchain/langgraph-checkpoint';
import type { Session, SessionRecord } from '../../index.js';
import { fieldsOf } from '../../util/objects.js';
import type { Fold } from '../shared/mirror.js';
import { type CheckpointEntry, Entries, type Entry, type Packed, type WritesEntry } from './entries.js';
import type { Logged } from './logged.js';
import { type Dumped, Packer } from './packer.js';
import { Pieces } from './pieces.js';

export interface Write {
  task: string;
  path: string;
  index: number;
  channel: string;
  value: Packed;
}

export const keyOf = (ns: string, id: string | undefined): string => JSON.stringify([ns, id]);

/** The named value that says a subgraph's namespace exists, which spares a search of the whole log for a new one. */
export function markerOf(ns: string): string {
  return `langgraph:${createHash('sha256').update(ns).digest('base64url').slice(0, 22)}`;
}

/** A thread's checkpoints and writes, indexed from the newest back to as far as anyone has asked. */
export class Thread implements Fold {
  /** The checkpoints that this saver has given out as the latest, or stored, and that it has not gone on from. */
  readonly tips = new Set<string>();
  /** The checkpoints that this saver has stored. */
  readonly own = new Set<string>();
  readonly #session: Session;
  readonly #entries: Entries;
  readonly #pieces: Pieces;
  readonly #checkpoints = new Map<string, CheckpointEntry>();
  readonly #writes = new Map<string, WritesEntry[]>();
  /** By namespace, the checkpoint that was stored last. */
  readonly #newest = new Map<string, CheckpointEntry>();
  /** The entries up to this one are not indexed. */
  #unread = 0;

  constructor(session: Session) {
    this.#session = session;
    this.#entries = new Entries(session);
    this.#pieces = new Pieces(this.#entries);
  }

  async begin(): Promise<number> {
    const after = (await this.#session.info()).lastSeq - 1;
    await this.#entries.findEnd(after);
    this.#unread = this.#entries.count;
    return after;
  }

  async add(record: SessionRecord): Promise<void> {
    const entry = this.#entries.add(record);
    if (entry && !this.#index(entry)) await this.#pieces.learn(entry);
  }

  packer(logged?: Logged): Packer {
    return new Packer(this.#pieces, this.#entries.count, logged);
  }

  /** The namespace's greatest id. */
  async latestId(ns: string): Promise<string | undefined> {
    const unknown = !this.#newest.has(ns) && this.#unread > 0;
    if (unknown && (ns === '' || (await this.#session.get(markerOf(ns)))))
      await this.#readBack(() => this.#newest.has(ns));
    const newest = this.#newest.get(ns);
    return newest?.latest ?? newest?.id;
  }

  /** The checkpoint, with all its writes indexed. */
  async find(ns: string, id: string | undefined): Promise<CheckpointEntry | undefined> {
    if (id === undefined || id > ((await this.latestId(ns)) ?? '')) return undefined;
    const key = keyOf(ns, id);
    await this.#readBack(() => this.#checkpoints.has(key));
    const found = this.#checkpoints.get(key);
    await this.#readBack(() => this.#unread < (found?.since ?? Infinity));
    return found;
  }

  /** Every checkpoint, the greatest id first. */
  async all(): Promise<CheckpointEntry[]> {
    await this.#readBack(() => false);
    return [...this.#checkpoints.values()].sort((a, b) => Number(a.id < b.id) - Number(a.id > b.id));
  }

  firstWrite(ns: string, id: string): number | undefined {
    return this.#writes.get(keyOf(ns, id))?.[0]?.n;
  }

  /** In the order that a step applies them. A repeat is ignored, but in a negative slot it overwrites. */
  writesOf({ ns, id }: CheckpointEntry): Write[] {
    const slots = new Map<string, Write>();
    for (const { task, path, writes } of this.#writes.get(keyOf(ns, id)) ?? []) {
      for (const [index, channel, value] of writes) {
        const slot = `${index} ${task}`;
        if (index < 0 || !slots.has(slot)) slots.set(slot, { task, path, index, channel, value });
      }
    }
    const order = ({ path, task, index }: Write): ReturnType<typeof writesSortKey> => writesSortKey(path, task, index);
    return [...slots.values()].sort((a, b) => compareWritesSortKeys(order(a), order(b)));
  }

  /** The channels that have a value at the checkpoint. */
  async valuesOf({ values, kept }: CheckpointEntry): Promise<Map<string, Packed>> {
    const all = new Map(Object.entries(values));
    for (const [channel, n] of Object.entries(kept)) {
      all.set(channel, ((await this.#entries.at(n)) as CheckpointEntry).values[channel]);
    }
    return all;
  }

  async unpack(packed: Packed): Promise<Dumped> {
    const { $type: type, $bytes: bytes } = fieldsOf(packed);
    if (typeof type !== 'string') return ['json', Buffer.from(await this.#pieces.unpack(packed))];
    return [type, new Uint8Array(Buffer.from(JSON.parse(await this.#pieces.unpack(bytes)), 'base64'))];
  }

  /** Reads what a checkpoint refers to, unless this saver has just had it in hand, so that its child can share it. */
  async recall(checkpoint: CheckpointEntry | undefined): Promise<void> {
    if (!checkpoint || this.tips.has(keyOf(checkpoint.ns, checkpoint.id))) return;
    for (const value of (await this.valuesOf(checkpoint)).values()) await this.unpack(value);
    for (const { value } of this.writesOf(checkpoint)) await this.unpack(value);
  }

  async #readBack(enough: () => boolean): Promise<void> {
    for (; this.#unread > 0 && !enough(); this.#unread--) this.#index(await this.#entries.at(this.#unread));
  }

  /** False for a piece, which needs no index. */
  #index(entry: Entry): boolean {
    if (entry.type === 'langgraph.checkpoint') {
      const checkpoint = entry as CheckpointEntry;
      keepNewer(this.#checkpoints, keyOf(checkpoint.ns, checkpoint.id), checkpoint);
      keepNewer(this.#newest, checkpoint.ns, checkpoint);
    } else if (entry.type === 'langgraph.writes') {
      const writes = entry as WritesEntry;
      const key = keyOf(writes.ns, writes.checkpoint);
      const known = this.#writes.get(key) ?? [];
      if (writes.n <= this.#unread) known.unshift(writes);
      else known.push(writes);
      this.#writes.set(key, known);
    } else return false;
    return true;
  }
}

function keepNewer(index: Map<string, CheckpointEntry>, key: string, entry: CheckpointEntry): void {
  if (entry.n > (index.get(key)?.n ?? 0)) index.set(key, entry);
}
