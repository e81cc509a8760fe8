import type { SessionEvent } from '../../index.js';
import { fieldsOf, isFields } from '../../util/objects.js';
import { escapeKey } from '../shared/keys.js';
import { remainder } from '../shared/remainder.js';
import { type Entry, loggedDigestOf, type Packed } from './entries.js';
import type { Logged } from './logged.js';
import { type Message, messageOf, shorthandOf, wordsOf } from './messages.js';
import type { List, Pieces, Shown } from './pieces.js';

/** What a serialiser makes of a value. */
export type Dumped = [type: string, bytes: Uint8Array];

/** Anything shorter is cheaper to repeat than to refer to. */
const MIN_TEXT_LENGTH = 128;
const MIN_LIST_LENGTH = 8;

/** Builds one batch of entries, in which whatever the thread holds already is a reference. */
export class Packer {
  readonly entries: Entry[] = [];
  readonly #pieces: Pieces;
  readonly #count: number;
  readonly #logged: Logged | undefined;
  // What this batch adds. The thread learns of it from the log, if the batch gets there.
  readonly #byJson = new Map<string, number>();
  readonly #byWords = new Map<string, Shown>();
  readonly #lists: List[] = [];

  constructor(pieces: Pieces, count: number, logged?: Logged) {
    this.#logged = logged;
    this.#pieces = pieces;
    this.#count = count;
  }

  add(event: SessionEvent): number {
    const n = this.#count + this.entries.length + 1;
    this.entries.push({ ...event, by: 'langgraph', n });
    return n;
  }

  /** `name` is the channel's. */
  pack([type, bytes]: Dumped, name = ''): Packed {
    const buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
    const value = type === 'json' ? parseExactly(buffer.toString()) : undefined;
    if (value !== undefined) return this.#value(value, name);
    return { $type: type, $bytes: this.#value(buffer.toString('base64'), '') };
  }

  /** A graph's input. Its shorthand is shown now, since the checkpoint that has it as messages may come after the reply. */
  packInput(dumped: Dumped): Packed {
    const input = dumped[0] === 'json' ? parseExactly(Buffer.from(dumped[1]).toString()) : undefined;
    for (const value of [fieldsOf(input).messages].flat()) {
      const message = isFields(value) ? messageOf(value, true) : shorthandOf(value);
      if (message) this.#message(value, message);
    }
    return this.pack(dumped);
  }

  #value(value: unknown, name: string): Packed {
    if (typeof value === 'string') return value.length < MIN_TEXT_LENGTH ? value : { $: this.#text(value) };
    if (Array.isArray(value)) {
      const items = value.map((item) => this.#value(item, name));
      return items.length < MIN_LIST_LENGTH ? items : { $: this.#list(items) };
    }
    if (!isFields(value)) return value;
    const message = messageOf(value, /messages$/i.test(name));
    if (message) return { $: this.#message(value, message) };
    return Object.fromEntries(Object.entries(value).map(([key, field]) => [escapeKey(key), this.#value(field, key)]));
  }

  #stored(json: string): number | undefined {
    return this.#byJson.get(json) ?? this.#pieces.byJson.get(json);
  }

  #store(json: string, event: SessionEvent): number {
    const n = this.add(event);
    this.#byJson.set(json, n);
    return n;
  }

  #text(text: string): number {
    const json = JSON.stringify(text);
    return this.#stored(json) ?? this.#store(json, { type: 'langgraph.text', text });
  }

  /** A message often comes without an id, and again with one. Its first form is shown, and the others point at that. */
  #message(value: unknown, { id, event }: Message): number {
    const json = JSON.stringify(value);
    const stored = this.#stored(json);
    this.#logged?.noteInState(id, event);
    if (stored !== undefined && id !== undefined) return stored;

    const words = wordsOf(event);
    const shown = this.#byWords.get(words) ?? this.#pieces.byWords.get(words);
    if (shown && (shown.id === undefined || shown.id === id)) {
      if (stored !== undefined) return stored;
      this.#byWords.set(words, { ...shown, id });
      return this.#store(json, { type: 'langgraph.message', of: shown.n, rest: remainder(value, shown.event) });
    }
    const logged = this.#logged?.showing(words);
    const visible = logged ?? this.#visible(id, event);
    const fields = logged ? { type: 'langgraph.message', logged: loggedDigestOf(logged) } : visible;
    const n = this.#store(json, { ...fields, rest: remainder(value, visible) });
    this.#byWords.set(words, { n, event: visible, id });
    return n;
  }

  /** An edit is no new message, and its tokens and calls have been counted. */
  #visible(id: string | undefined, event: SessionEvent): SessionEvent {
    const { messageIds } = this.#pieces;
    const replaces = id === undefined ? undefined : (this.#logged?.responseIdOf(id) ?? messageIds.get(id));
    const isEdit = replaces !== undefined || (id !== undefined && messageIds.has(id));
    if (isEdit || this.#logged?.hides(id, event)) return { type: 'context', content: event.content, replaces };
    const responseId = event.type === 'llm_response' ? String(this.#count + this.entries.length + 1) : undefined;
    return { ...event, responseId, sidechain: this.#logged?.sidechain };
  }

  #list(items: Packed[]): number {
    const tokens = items.map((item) => JSON.stringify(item));
    let best: Overlap | undefined;
    for (const list of [...this.#pieces.lists.values(), ...this.#lists]) {
      // A chain longer than its list would make loading it read history that is gone.
      if (list.depth >= tokens.length) continue;
      // A trimmed conversation may keep its first message, or gain a summary there.
      for (const skip of [0, 1, 2]) {
        const found = overlap(list, tokens, skip);
        if (found.length > 0 && found.length >= (best?.length ?? 0)) best = found;
      }
    }
    if (best?.length === tokens.length && best.length === best.list.tokens.length) return best.list.n;
    const n = this.add({
      type: 'langgraph.list',
      before: best?.skip ? items.slice(0, best.skip) : undefined,
      from: best && [best.list.n, best.start, best.start + best.length],
      after: best ? items.slice(best.skip + best.length) : items,
    });
    this.#lists.push({ n, tokens, depth: best ? best.list.depth + 1 : 0 });
    if (this.#lists.length > MIN_LIST_LENGTH) this.#lists.shift();
    return n;
  }
}

/** A stretch of `list` from `start` that a new list has from `skip`. */
interface Overlap {
  list: List;
  skip: number;
  start: number;
  length: number;
}

function overlap(list: List, tokens: string[], skip: number): Overlap {
  const start = list.tokens.indexOf(tokens[skip] as string);
  let length = 0;
  while (start >= 0 && skip + length < tokens.length && list.tokens[start + length] === tokens[skip + length]) length++;
  return { list, skip, start, length };
}

/** Undefined unless the value gives the same text back, as another serialiser's large numbers may not. */
function parseExactly(text: string): unknown {
  try {
    const value: unknown = JSON.parse(text);
    return JSON.stringify(value) === text ? value : undefined;
  } catch {
    return undefined;
  }
}
