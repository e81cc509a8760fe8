import type { SessionEvent } from '../../index.js';
import { fieldsOf, isFields } from '../../util/objects.js';
import { unescapeKey } from '../shared/keys.js';
import { rebuild } from '../shared/remainder.js';
import type { Entries, Entry, Packed } from './entries.js';
import { messageOf, wordsOf } from './messages.js';

/** A list: `before`, then a stretch of an earlier list, then `after`. */
export interface ListEntry extends Entry {
  type: 'langgraph.list';
  before?: Packed[];
  from?: [list: number, start: number, end: number];
  after: Packed[];
}

export interface List {
  n: number;
  /** Each element, packed, as JSON text. */
  tokens: string[];
  /** How many earlier lists it rests on. */
  depth: number;
}

/** An event that shows a message. It has no `id` until the message has been seen with one. */
export interface Shown {
  n: number;
  event: SessionEvent;
  id?: string;
}

const RECENT_LISTS = 32;

/** The messages, long texts and lists that a thread stores once and its values refer to, as far as they have been read. */
export class Pieces {
  /** Each message and text, by its JSON. */
  readonly byJson = new Map<string, number>();
  /** The newest event that shows these words. */
  readonly byWords = new Map<string, Shown>();
  /** The ids of the messages, each with the `responseId` of the event that shows it, if it is a response. */
  readonly messageIds = new Map<string, unknown>();
  /** The lists that were used last, which the next one most likely extends. */
  readonly lists = new Map<number, List>();
  readonly #entries: Entries;
  readonly #json = new Map<number, string>();

  constructor(entries: Entries) {
    this.#entries = entries;
  }

  /** The JSON text that was packed. */
  async unpack(packed: Packed): Promise<string> {
    if (Array.isArray(packed)) {
      const items: string[] = [];
      for (const item of packed) items.push(await this.unpack(item));
      return `[${items.join(',')}]`;
    }
    if (!isFields(packed)) return JSON.stringify(packed);
    if (typeof packed.$ === 'number') return this.#json.get(packed.$) ?? this.#piece(packed.$);
    const fields: string[] = [];
    for (const [key, field] of Object.entries(packed)) {
      fields.push(`${JSON.stringify(unescapeKey(key))}:${await this.unpack(field)}`);
    }
    return `{${fields.join(',')}}`;
  }

  /** Notes a new entry, so that what it holds is not stored again. */
  async learn(entry: Entry): Promise<void> {
    await (entry.type === 'langgraph.list' ? this.#list(entry.n) : this.#piece(entry.n));
  }

  async #piece(n: number): Promise<string> {
    const entry = await this.#entries.at(n);
    if (entry.type === 'langgraph.list') return this.unpack(JSON.parse(`[${(await this.#list(n)).tokens.join(',')}]`));
    const json = JSON.stringify(entry.type === 'langgraph.text' ? entry.text : await this.#message(entry));
    this.#json.set(n, json);
    this.byJson.set(json, Math.max(n, this.byJson.get(json) ?? 0));
    return json;
  }

  async #message(entry: Entry): Promise<unknown> {
    const event = await this.#entries.shownBy(entry);
    const message = rebuild(entry.rest, event);
    const { id, event: said = event } = messageOf(fieldsOf(message), true) ?? {};
    if (id !== undefined) this.messageIds.set(id, event.responseId ?? event.replaces ?? this.messageIds.get(id));
    const [words, n] = [wordsOf(said), (entry.of as number | undefined) ?? entry.n];
    const known = this.byWords.get(words);
    if (!known || known.n < n) this.byWords.set(words, { n, event, id });
    else if (known.n === n) known.id ??= id;
    return message;
  }

  async #list(n: number): Promise<List> {
    const chain: ListEntry[] = [];
    let base = this.lists.get(n);
    for (let next: number | undefined = n; next !== undefined && !base; ) {
      const entry = (await this.#entries.at(next)) as ListEntry;
      chain.push(entry);
      next = entry.from?.[0];
      base = next === undefined ? undefined : this.lists.get(next);
    }
    const tokenise = (items: Packed[]): string[] => items.map((item) => JSON.stringify(item));
    let tokens = [...(base?.tokens ?? [])];
    for (const { before, from: [, start, end] = [0, 0, 0], after } of chain.toReversed()) {
      // Most lists only grow, which needs no copy.
      if (before || start > 0) tokens = tokenise(before ?? []).concat(tokens.slice(start, end));
      else tokens.length = end;
      for (const token of tokenise(after)) tokens.push(token);
    }
    const list = { n, tokens, depth: (base?.depth ?? -1) + chain.length };
    this.lists.delete(n);
    this.lists.set(n, list);
    if (this.lists.size > RECENT_LISTS) this.lists.delete(this.lists.keys().next().value as number);
    return list;
  }
}
