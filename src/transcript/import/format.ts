import { createHash } from 'node:crypto';
import type { ContentBlock, SessionEvent } from '../../model/events.js';
import { defined, type Fields, fieldsOf, isFields, stringOf } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';

export const TRANSCRIPT_FORMATS = ['claude-code', 'codex', 'gemini-cli', 'cursor', 'ai-sdk', 'chat', 'flat'] as const;
export type TranscriptFormat = (typeof TRANSCRIPT_FORMATS)[number];

/** One kind of transcript. */
export interface Format {
  name: TranscriptFormat;
  /** Whether the record, one of the file's first, could come from no other kind. */
  recognises(record: Fields, head: Fields[]): boolean;
  /** The event that opens the session, from the first records of the file. */
  start?(head: Fields[]): SessionEvent;
  /** Stands for a line that was left out, where the other lines may refer to it. */
  gap?: SessionEvent;
  /** Makes the function that turns each record of one file, in order, into at least one event. */
  createMapper(): (record: Fields) => SessionEvent[];
}

export interface Usage {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
}

export function roleOf(message: Fields, roles: string[]): string {
  const role = stringOf(message.role)?.trim().toLowerCase() ?? '';
  if (!roles.includes(role)) throw invalid('role', `expected one of ${roles.join(', ')}`);
  return role;
}

/** A record of an unknown type is kept as a raw event, unless that would hide a message. */
export function refuseUnreadMessage({ role, content }: Fields, expected: string): void {
  if ((role === 'user' || role === 'assistant') && content) throw invalid('type', `expected ${expected}`);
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

const REMEMBERED_RECORDS = 65_536;

/** What a mapper remembers by id. Its memory must not grow with the file, so it forgets the oldest half when full. */
export class Recent<Value> {
  private newer = new Map<string, Value>();
  private older = new Map<string, Value>();

  get(id: string): Value | undefined {
    return this.newer.get(id) ?? this.older.get(id);
  }

  set(id: string, value: Value): void {
    if (this.newer.size >= REMEMBERED_RECORDS / 2) [this.older, this.newer] = [this.newer, new Map()];
    this.newer.set(id, value);
  }
}

/** Equal for equal JSON, and short enough to remember. */
export function fingerprint(value: unknown): string {
  return createHash('sha256')
    .update(JSON.stringify([value]))
    .digest('base64')
    .slice(0, 12);
}

/** Counts each token once, where every record of a response repeats the response's usage so far. */
export class ResponseTally {
  private readonly counted = new Recent<Usage>();

  add(id: unknown, total: Usage): Usage {
    if (typeof id !== 'string') return total;
    const counted = this.counted.get(id);
    const gain = growth(total, counted);
    const sum = (key: keyof Usage): number => gain[key] + (counted?.[key] ?? 0);
    this.counted.set(id, {
      input: sum('input'),
      output: sum('output'),
      cacheRead: sum('cacheRead'),
      cacheWrite: sum('cacheWrite'),
    });
    return gain;
  }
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
