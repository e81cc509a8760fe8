import type { ChannelVersions } from '@langchain/langgraph-checkpoint';
import { BatonError, type Session, type SessionEvent, type SessionRecord } from '../../index.js';
import { digestOf } from '../shared/steps.js';

/** JSON in which `{ $: n }` stands for the message, text or list in entry n. */
export type Packed = unknown;

/**
 * An event of this adapter. Entries refer to each other by `n`, which counts them from 1. Unlike a seq it is known
 * before the append, and stays the same in a fork of the session.
 */
export interface Entry extends SessionEvent {
  n: number;
  /** Tells it from an event of the user's that has an `n` too. */
  by: 'langgraph';
}

export interface CheckpointEntry extends Entry {
  type: 'langgraph.checkpoint';
  ns: string;
  id: string;
  parent?: string;
  /** The namespace's greatest id, when that is not this one. */
  latest?: string;
  /** The first of its writes, when some were stored ahead of it. */
  since?: number;
  versions: ChannelVersions;
  /** The channels that changed. */
  values: Record<string, Packed>;
  /** The other channels, each with the entry that has its value. */
  kept: Record<string, number>;
  metadata: Packed;
  /** The checkpoint's other fields. */
  rest: Packed;
}

export interface WritesEntry extends Entry {
  type: 'langgraph.writes';
  ns: string;
  checkpoint: string;
  task: string;
  path: string;
  writes: [index: number, channel: string, value: Packed][];
}

/** Of all that an entry may point to. An import adds other fields. */
export const loggedDigestOf = ({ type, id, content, model, rest }: SessionEvent): string =>
  digestOf({ type, id, content, model, rest });

const MESSAGE_TYPES = ['user_input', 'llm_response', 'tool_result'];
const FIRST_WINDOW = 16;
const MAX_WINDOW = 1_024;

/** A thread's entries, read from the end of the log backwards and only as they are asked for. */
export class Entries {
  /** The `n` of the newest. */
  count = 0;
  readonly #session: Session;
  readonly #known = new Map<number, { seq: number; entry: Entry }>();
  /** By digest, the messages that are not entries: what was sent to a turn, and what its steps stored. */
  readonly #logged = new Map<string, SessionEvent>();
  #window = FIRST_WINDOW;
  #lastAsked = Infinity;

  constructor(session: Session) {
    this.#session = session;
  }

  /** Finds the newest entry up to a seq. */
  async findEnd(seq: number): Promise<void> {
    for (let high = seq, size = FIRST_WINDOW; high > 0 && this.count === 0; high -= size, size = grown(size)) {
      await this.#load(high, size);
    }
  }

  add({ seq, event }: SessionRecord): Entry | undefined {
    if (event.by !== 'langgraph' || event.n === undefined) {
      if (MESSAGE_TYPES.includes(event.type)) this.#logged.set(loggedDigestOf(event), event);
      return undefined;
    }
    const entry = event as Entry;
    this.#known.set(entry.n, { seq, entry });
    this.count = Math.max(this.count, entry.n);
    return entry;
  }

  async at(n: number): Promise<Entry> {
    return (this.#known.get(n) ?? (await this.#seek(n))).entry;
  }

  /** The event that shows an entry's message: itself, another entry, or an earlier event that it names by digest. */
  async shownBy(entry: Entry): Promise<SessionEvent> {
    const { type, of, logged, n } = entry;
    if (type !== 'langgraph.message') return entry;
    if (typeof logged !== 'string') return this.shownBy(await this.at(of as number));
    let high = (this.#known.get(n)?.seq ?? 1) - 1;
    for (let size = FIRST_WINDOW; high > 0 && !this.#logged.has(logged); high -= size, size = grown(size))
      await this.#load(high, size);
    const event = this.#logged.get(logged);
    if (!event) throw this.#missing(n);
    return event;
  }

  async #seek(n: number): Promise<{ entry: Entry }> {
    // A walk backwards reads more at each step, and a jump starts small again.
    const walking = n < this.#lastAsked && this.#lastAsked - n <= 2 * this.#window;
    this.#window = walking ? grown(this.#window) : FIRST_WINDOW;
    this.#lastAsked = n;
    for (let high = Infinity; ; high -= this.#window) {
      high = Math.min(high, this.#highestSeq(n));
      if (high < 1) throw this.#missing(n);
      await this.#load(high, this.#window);
      const found = this.#known.get(n);
      if (found) return found;
    }
  }

  /** Each entry takes a seq, so the nearest known one after `n` bounds where it can be. */
  #highestSeq(n: number): number {
    for (let later = n + 1; later <= this.count; later++) {
      const known = this.#known.get(later);
      if (known) return known.seq - (later - n);
    }
    return 0;
  }

  async #load(high: number, size: number): Promise<void> {
    const after = Math.max(0, high - size);
    for await (const record of this.#session.read({ after, limit: high - after })) this.add(record);
  }

  #missing(n: number): BatonError {
    const session = this.#session.id;
    const message = `Session ${JSON.stringify(session)} lacks entry ${n} of its LangGraph thread. If it is a copy, copy the whole log.`;
    return new BatonError('ARCHIVE_DAMAGED', message, { session });
  }
}

function grown(size: number): number {
  return Math.min(2 * size, MAX_WINDOW);
}
