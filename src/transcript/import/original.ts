import { z } from 'zod';
import type { SessionEvent } from '../../model/events.js';
import { BatonError } from '../../util/errors.js';
import { defined, type Fields, fieldsOf } from '../../util/objects.js';
import { TRANSCRIPT_FORMATS, type TranscriptFormat } from './format.js';

/** A shorter string costs less than a reference to it. */
const MIN_SHARED_LENGTH = 96;

type Path = (string | number)[];
/** A place in the record, the place in its events that holds the string, and whether that holds it parsed. */
type Move = [to: Path, from: Path, parsed?: true];

/** The `imported` field of an event: what it takes to give the file's record back. */
export interface Origin {
  format: TranscriptFormat;
  /** The record is the event itself. */
  verbatim?: true;
  /** The record made further events, and the last of them has it. */
  continued?: true;
  /** The record, with `null` for each string in `moved`. */
  record?: unknown;
  moved?: Move[];
  /** Set ahead of the records of a file that is one JSON document. */
  document?: Wrapper;
}

/** What surrounds the list of records: nothing, or an object that has it under `key`. */
export interface Wrapper {
  key?: string;
  fields?: Fields;
}

let originSchema: z.ZodType<Origin> | undefined;

/** Anyone may append a field of this name, so it is checked before it is followed. */
function originOf({ imported }: SessionEvent): Origin | undefined {
  if (imported === undefined) return undefined;
  if (!originSchema) {
    const path = z.array(z.union([z.string(), z.number()]));
    const yes = z.literal(true).optional();
    originSchema = z.strictObject({
      format: z.enum(TRANSCRIPT_FORMATS),
      verbatim: yes,
      continued: yes,
      record: z.unknown().optional(),
      moved: z.array(z.tuple([path, path, yes])).optional(),
      document: z.object({ key: z.string().optional(), fields: z.custom<Fields>().optional() }).optional(),
    });
  }
  return originSchema.safeParse(imported).success ? (imported as Origin) : undefined;
}

function indexStrings(value: unknown, path: Path, places: Map<string, [Path, true?]>): void {
  if (typeof value === 'string' && value.length >= MIN_SHARED_LENGTH) places.set(value, [path]);
  if (typeof value !== 'object' || value === null) return;
  // Some formats keep a call's input as JSON text.
  if (path.at(-1) === 'input') places.set(JSON.stringify(value), [path, true]);
  for (const [key, item] of Object.entries(value)) {
    indexStrings(item, [...path, Array.isArray(value) ? Number(key) : key], places);
  }
}

function hollow(value: unknown, path: Path, places: Map<string, [Path, true?]>, moved: Move[]): unknown {
  if (typeof value === 'string') {
    const place = value.length >= MIN_SHARED_LENGTH ? places.get(value) : undefined;
    if (place) moved.push([path, ...place]);
    return place ? null : value;
  }
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item, index) => hollow(item, [...path, index], places, moved));
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [key, hollow(item, [...path, key], places, moved)]),
  );
}

/** Adds to a record's events what gives the record back. A long string that the events hold is not stored again. */
export function withOrigin(format: TranscriptFormat, record: Fields, events: SessionEvent[]): SessionEvent[] {
  if (events[0] === record && !('imported' in record)) return [{ ...events[0], imported: { format, verbatim: true } }];
  const bare = events.map(({ imported: _replaced, ...event }) => event as SessionEvent);
  const places = new Map<string, [Path, true?]>();
  indexStrings(bare, [], places);
  const moved: Move[] = [];
  const rest = hollow(record, [], places, moved);
  const origin = defined({ format, record: rest, moved: moved.length > 0 ? moved : undefined });
  return bare.map((event, index) => ({
    ...event,
    imported: index < bare.length - 1 ? { format, continued: true } : origin,
  }));
}

/** The event as it stood in its flat file. Any other event stays as it is. */
export function withoutMark(event: SessionEvent): SessionEvent {
  if (!originOf(event)?.verbatim) return event;
  const { imported: _mark, ...rest } = event;
  return rest as SessionEvent;
}

function follow(root: unknown, path: Path): unknown {
  let value = root;
  for (const step of path) {
    if (typeof value !== 'object' || value === null || !Object.hasOwn(value, step)) return undefined;
    value = (value as Fields)[step];
  }
  return value;
}

/** The record, from its origin and all the events that it made. */
export function refill({ record, moved }: Origin, events: SessionEvent[]): unknown {
  const whole: unknown = moved ? structuredClone(record) : record;
  for (const [to, from, parsed] of moved ?? []) {
    if (to.length === 0 || follow(whole, to) !== null) continue;
    const value = follow(events, from);
    (follow(whole, to.slice(0, -1)) as Fields)[to.at(-1) as string] = parsed ? JSON.stringify(value) : value;
  }
  return whole;
}

/** The event as it was first imported, with its origin, also if it has since been exported and imported again. */
export function firstImport(event: SessionEvent): { event: SessionEvent; origin: Origin } | undefined {
  const origin = originOf(event);
  if (origin?.format !== 'flat') return origin && { event, origin };
  const line = fieldsOf(origin.record);
  if (!('imported' in line || 'imported' in fieldsOf(line.event))) return undefined;
  const whole = refill(origin, [event]) as SessionEvent;
  return firstImport('imported' in line ? whole : (whole.event as SessionEvent));
}

async function* originalParts(
  events: AsyncIterable<SessionEvent>,
): AsyncIterable<{ record: unknown } | { document: Wrapper }> {
  let group: SessionEvent[] = [];
  for await (const event of events) {
    const origin = originOf(event);
    if (!origin) continue;
    group.push(event);
    if (origin.continued) continue;
    if (origin.document) yield { document: origin.document };
    else yield { record: origin.verbatim ? withoutMark(event) : refill(origin, group) };
    group = [];
  }
}

/** The records of the file that a session was imported from. Events that came from elsewhere are skipped. */
export async function* originalRecords(events: AsyncIterable<SessionEvent>): AsyncIterable<unknown> {
  for await (const part of originalParts(events)) if ('record' in part) yield part.record;
}

/** The text before and after a document's records. */
function frame({ key, fields }: Wrapper): [string, string] {
  if (key === undefined) return ['[\n', '\n]\n'];
  const entries = Object.entries(fieldsOf(fields));
  const members = entries.map(([name, value]) => `${JSON.stringify(name)}:${JSON.stringify(value)}`);
  const at = entries.findIndex(([name]) => name === key);
  const opening = [...members.slice(0, Math.max(at, 0)), `${JSON.stringify(key)}:[\n`];
  return [`{${opening.join(',')}`, `${['\n]', ...members.slice(at + 1)].join(',')}}\n`];
}

/** The text of a file with the imported file's shape and records. */
export async function* originalFile(events: AsyncIterable<SessionEvent>): AsyncIterable<string> {
  let closing: string | undefined;
  let count = 0;
  for await (const part of originalParts(events)) {
    if ('record' in part) {
      const text = JSON.stringify(part.record);
      yield closing === undefined ? `${text}\n` : (count > 0 ? ',\n' : '') + text;
      count++;
    } else if (count === 0 && closing === undefined) {
      const [opening, end] = frame(part.document);
      closing = end;
      yield opening;
    }
  }
  if (closing !== undefined) yield closing;
  else if (count === 0) {
    throw new BatonError('INVALID_INPUT', 'This session was not imported, so it has no original. Export it as jsonl.');
  }
}
