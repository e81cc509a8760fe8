import { createHash } from 'node:crypto';
import type { SessionEvent } from '../../index.js';
import { countOf, type Fields, fieldsOf } from '../../util/objects.js';

const CHUNK = 'resumable-stream.chunk';
export const END = 'resumable-stream.end';
const DENIED = 'This call was not run: it was denied.';

/** The named value that says where a stream is. */
export interface Mark {
  /** A seq before its first event, and after the grant of its producer's lease. */
  after: number;
  ended?: true;
}

/** Short, since each of a stream's events carries it. */
export function tagOf(streamId: string): string {
  return createHash('sha256').update(streamId).digest('base64url').slice(0, 16);
}

export const markOf = (tag: string): string => `resumable-stream:${tag}`;

const frameOf = (part: Fields): string => `data: ${JSON.stringify(part)}\n\n`;

/** The piece of the stream that an event holds. */
export function textOf(event: SessionEvent): string {
  if (event.type === CHUNK) return event.text as string;
  if (event.type === 'tool_use') return frameOf({ ...fieldsOf(event.rest), input: event.input });
  return event.type === 'tool_result' && event.rest ? frameOf({ ...fieldsOf(event.rest), output: event.content }) : '';
}

/** A part of an AI SDK message stream, if the chunk is exactly one. */
function partOf(chunk: string): Fields {
  try {
    const part = fieldsOf(JSON.parse(chunk.slice('data: '.length)));
    return frameOf(part) === chunk ? part : {};
  } catch {
    return {};
  }
}

/** Turns any text into events, and those of an AI SDK message stream into readable ones. */
export class Recorder {
  readonly #stream: string;
  readonly #events: SessionEvent[] = [];
  /** The text blocks that have not ended, by id. */
  readonly #open = new Map<unknown, string>();
  #usage: Fields | undefined;

  constructor(stream: string) {
    this.#stream = stream;
  }

  /** The events since the last call. */
  take(): SessionEvent[] {
    return this.#events.splice(0).map((event) => ({ ...event, stream: this.#stream }));
  }

  add(chunk: string): void {
    const part = partOf(chunk);
    const { type, toolCallId: id, toolName: name, input, output } = part;
    const isCall = typeof id === 'string';
    const isInput = type === 'tool-input-available' || type === 'tool-input-error';
    if (isCall && isInput && typeof name === 'string' && 'input' in part) {
      this.#events.push({ type: 'tool_use', id, name, input, rest: { ...part, input: null } });
      return;
    }
    if (isCall && type === 'tool-output-available' && !part.preliminary && 'output' in part) {
      this.#events.push({ type: 'tool_result', id, content: output, rest: { ...part, output: null } });
      return;
    }
    const last = this.#events.at(-1);
    if (last?.type === CHUNK) last.text += chunk;
    else this.#events.push({ type: CHUNK, text: chunk });

    if (type === 'text-delta') this.#open.set(part.id, `${this.#open.get(part.id) ?? ''}${part.delta}`);
    else if (type === 'text-end') this.#say(part.id);
    else if (isCall && type === 'tool-output-error')
      this.#events.push({ type: 'tool_result', id, content: part.errorText, isError: true });
    else if (isCall && type === 'tool-output-denied')
      this.#events.push({ type: 'tool_result', id, content: DENIED, isError: true, denied: true });
    const { totalUsage, usage = totalUsage } = fieldsOf(part.messageMetadata);
    if (usage) this.#usage = fieldsOf(usage);
  }

  /** Forgets what has not been taken, and the text that has not been said whole. */
  discard(): void {
    this.#events.length = 0;
    this.#open.clear();
  }

  end(failure: { error?: string; cancelled?: true }): void {
    for (const id of this.#open.keys()) this.#say(id);
    if (this.#usage) {
      const usage = { input: countOf(this.#usage.inputTokens), output: countOf(this.#usage.outputTokens) };
      this.#events.push({ type: 'llm_response', content: [], sidechain: true, usage });
    }
    this.#events.push({ type: END, ...failure });
  }

  /** Deltas can be neither read nor searched, so their text is stored again, whole. */
  #say(id: unknown): void {
    const content = this.#open.get(id);
    this.#open.delete(id);
    if (content) this.#events.push({ type: 'llm_response', content });
  }
}
