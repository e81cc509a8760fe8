import type { ContentBlock, SessionEvent } from '../../model/events.js';
import { defined, type Fields, fieldsOf, isFields, stringOf } from '../../util/objects.js';

export type TranscriptFormat = 'claude-code' | 'codex' | 'chat' | 'flat';

/** One kind of transcript. */
export interface Format {
  name: TranscriptFormat;
  /** Whether the record could come from no other kind. */
  recognises(record: Fields): boolean;
  /** The event that opens the session, from the first records of the file. */
  start?(head: Fields[]): SessionEvent;
  /** Makes the function that turns each record of one file, in order, into at least one event. */
  createMapper(): (record: Fields) => SessionEvent[];
}

export interface Usage {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
}

export function countOf(value: unknown): number {
  const count = typeof value === 'string' ? Number(value) : value;
  return typeof count === 'number' && Number.isFinite(count) && count > 0 ? count : 0;
}

/** What running totals have gained, so that the events' usage adds up to the last total. */
export function growth(total: Usage, counted: Usage | undefined): Usage {
  const gain = (key: keyof Usage): number => Math.max(0, total[key] - (counted?.[key] ?? 0));
  return { input: gain('input'), output: gain('output'), cacheRead: gain('cacheRead'), cacheWrite: gain('cacheWrite') };
}

/** OpenAI's content, from either of its APIs, as blocks. Parts of other types pass through. */
export function blocksOf(content: unknown): ContentBlock[] {
  if (content === null || content === undefined || content === '') return [];
  return (Array.isArray(content) ? content : [content]).map((part: unknown): ContentBlock => {
    if (typeof part === 'string') return { type: 'text', text: part };
    const { type, text, refusal, image_url: image } = fieldsOf(part);
    const words = stringOf(text) ?? stringOf(refusal);
    if (words !== undefined) return { type: 'text', text: words };
    const url = stringOf(image) ?? stringOf(fieldsOf(image).url);
    if (url !== undefined) return { type: 'image', source: { type: 'url', url } };
    return typeof type === 'string' ? (part as ContentBlock) : { type: 'text', text: JSON.stringify(part) };
  });
}

export function contentOf(content: unknown): string | ContentBlock[] {
  return typeof content === 'string' ? content : blocksOf(content);
}

/** A call whose arguments are JSON text. Text that is not a JSON object is kept as it is. */
export function callBlock(id: unknown, name: unknown, input: unknown): ContentBlock {
  return defined({ type: 'tool_use', id, name, input: typeof input === 'string' ? parseArguments(input) : input });
}

function parseArguments(text: string): unknown {
  try {
    const value: unknown = JSON.parse(text);
    return isFields(value) ? value : text;
  } catch {
    return text;
  }
}
