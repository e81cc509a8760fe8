import { type Context, createContext, Script } from 'node:vm';
import type { SessionEvent, SessionRecord } from '../model/events.js';
import { BatonError, messageOf, tooLarge } from '../util/errors.js';
import { type Fields, isFields } from '../util/objects.js';
import { invalid } from '../util/validate.js';

const MAX_QUERY_LENGTH = 1000;
/** How long a regular expression may run on one page of records. */
const PAGE_TIMEOUT_MS = 1000;
const SNIPPET_MARGIN = 60;
const MAX_SNIPPET_MATCH = 200;
/** An adapter signs its events in `by`. Their `rest` has pointers, `{ $: path }`, in place of text that is elsewhere. */
const ADAPTERS: unknown[] = ['claude-agent-sdk', 'langgraph', 'openai-agents'];

/** What to look for: plain text, or a regular expression. */
export type SearchQuery = { text: string } | { regex: string };

/** A record that matches, with the text around its first match. */
export interface Hit {
  seq: number;
  ts: string;
  type: string;
  snippet: string;
}

export interface Matcher {
  /** At most one hit a record. Give whole pages: each call has a fixed cost for a regular expression. */
  match(records: SessionRecord[]): Hit[];
  /** False only if the record that `JSON.stringify` wrote as this line cannot match. */
  mayMatch(line: string): boolean;
}

/** The test spares most text the cost of normalising: nothing below U+0300 changes. */
function composed(text: string): string {
  return /[\u0300-\uffff]/.test(text) ? text.normalize('NFC') : text;
}

function literal(text: string, flags: string): RegExp {
  return new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), `${flags}u`);
}

/** Unicode mode where the pattern allows it, since that mode refuses harmless escapes such as `\-`. */
function compile(source: string, flags: string): RegExp {
  try {
    return new RegExp(source, `${flags}mu`);
  } catch {
    try {
      return new RegExp(source, `${flags}m`);
    } catch (error) {
      throw invalid('regex', `${messageOf(error)}. Mend it, or search for it as text.`);
    }
  }
}

function snippetOf(text: string, found: RegExpExecArray): string {
  const start = Math.max(0, found.index - SNIPPET_MARGIN);
  const end = found.index + Math.min(found[0].length, MAX_SNIPPET_MATCH) + SNIPPET_MARGIN;
  const whole = text.slice(start, end).replace(/^\p{Cs}|\p{Cs}$/gu, '');
  return (start > 0 ? '…' : '') + whole.replace(/\s+/g, ' ').trim() + (end < text.length ? '…' : '');
}

function findIn(value: unknown, pattern: RegExp, hasPointers = false): string | undefined {
  if (typeof value === 'string') {
    const text = composed(value);
    const found = pattern.exec(text);
    return found ? snippetOf(text, found) : undefined;
  }
  if (typeof value !== 'object' || value === null) return undefined;
  if (hasPointers && '$' in value && Array.isArray(value.$)) return undefined;
  for (const item of Array.isArray(value) ? value : Object.values(value)) {
    const snippet = findIn(item, pattern, hasPointers);
    if (snippet !== undefined) return snippet;
  }
  return undefined;
}

/** Leaves out the types of the event and its blocks and the bookkeeping of imports and adapters, which are nobody's words. */
function findInEvent(event: SessionEvent | Fields, pattern: RegExp): string | undefined {
  const adapted = ADAPTERS.includes(event.by);
  for (const key in event) {
    if (key === 'type' || (adapted && key === 'by')) continue;
    const value = event[key];
    let snippet: string | undefined;
    if (key === 'content' && Array.isArray(value)) {
      for (const block of value) snippet ??= isFields(block) ? findInEvent(block, pattern) : findIn(block, pattern);
    } else if (adapted && key === 'rest') snippet = findIn(value, pattern, true);
    else snippet = findIn(key === 'imported' && isFields(value) && value.format ? value.record : value, pattern);
    if (snippet !== undefined) return snippet;
  }
  return undefined;
}

function matchAll(records: SessionRecord[], pattern: RegExp): Hit[] {
  const hits: Hit[] = [];
  for (const { seq, ts, event } of records) {
    const snippet = findInEvent(event, pattern);
    if (snippet !== undefined) hits.push({ seq, ts, type: event.type, snippet });
  }
  return hits;
}

let timer: { script: Script; context: Context } | undefined;

/** A script's timeout is the one way to stop a regular expression on its own thread. */
function withinTimeout(work: () => Hit[]): Hit[] {
  timer ??= { script: new Script('work()'), context: createContext({}) };
  timer.context.work = work;
  try {
    return timer.script.runInContext(timer.context, { timeout: PAGE_TIMEOUT_MS }) as Hit[];
  } catch (cause) {
    const message = 'regex: it takes too long to match. Avoid nested or overlapping repeats, such as (a+)+.';
    throw new BatonError('INVALID_INPUT', message, { path: 'regex', reason: 'too_slow', cause });
  } finally {
    timer.context.work = undefined;
  }
}

/** The longest piece of the text that a JSON line is sure to spell in one known way. */
function lineSpelling(text: string): string {
  // An escape such as `\n` ends in a letter, which a combining mark after it would join.
  const pieces = text.split(/[\p{Cc}\p{Cs}]/u).map((piece) => piece.replace(/^\p{M}+/u, ''));
  return JSON.stringify(pieces.reduce((a, b) => (b.length > a.length ? b : a))).slice(1, -1);
}

/** Finds text in events' string values, whether accents are composed or not, and in any case unless told. */
export function createMatcher(query: SearchQuery, options: { caseSensitive?: boolean } = {}): Matcher {
  const { text, regex } = query as { text?: unknown; regex?: unknown };
  const given = text ?? regex;
  if (typeof given !== 'string' || given === '' || (text !== undefined && regex !== undefined)) {
    throw invalid('query', 'give either text or regex, and not an empty one');
  }
  if (given.length > MAX_QUERY_LENGTH) {
    throw tooLarge('The length of the query', given.length, MAX_QUERY_LENGTH, 'Search for a part of it.');
  }
  const source = composed(given);
  const flags = options.caseSensitive ? '' : 'i';
  if (text === undefined) {
    const pattern = compile(source, flags);
    return { match: (records) => withinTimeout(() => matchAll(records, pattern)), mayMatch: () => true };
  }
  const pattern = literal(source, flags);
  const inLine = literal(lineSpelling(source), flags);
  return { match: (records) => matchAll(records, pattern), mayMatch: (line) => inLine.test(composed(line)) };
}
