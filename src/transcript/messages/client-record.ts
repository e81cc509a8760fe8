import { EVENT_SCHEMAS, isKnownType, type SessionEvent } from '../../model/events.js';
import { type Fields, fieldsOf } from '../../util/objects.js';
import { rebuild } from '../../util/rebuild.js';
import type { TranscriptFormat } from '../import/format.js';
import { firstImport, refill } from '../import/original.js';
import type { Entry } from './turns.js';

/** The record of an agent's own program that an event was made from. The log keeps it whole, and always has. */
export interface ClientRecord {
  format: TranscriptFormat;
  /** It has `null` for a long string that its events hold. Absent on all but the last of a record's events. */
  fields?: Fields;
  /** The event as it was first stored. */
  event: SessionEvent;
  /** The record with every string, given all of its events. */
  whole(events: SessionEvent[]): Fields;
}

export interface ClientEntry extends Entry {
  client?: ClientRecord;
}

/** The events that a client's record is read as. */
export const SAID = ['user_input', 'llm_response', 'tool_result'];

/** For an event that is made from a record when it is read, and so was not checked on its way into the log. */
export function isSaid(event: SessionEvent): boolean {
  return SAID.includes(event.type) && isKnownType(event.type) && EVENT_SCHEMAS[event.type].safeParse(event).success;
}

/** For an imported event, and for an entry of the main transcript that the Claude Agent SDK stored. */
export function clientRecordOf(event: SessionEvent): ClientRecord | undefined {
  if (event.by === 'claude-agent-sdk' && 'rest' in event && event.subpath === undefined) {
    const fields = fieldsOf(rebuild(event.rest, event));
    return { format: 'claude-code', fields, event, whole: () => fields };
  }
  const first = firstImport(event);
  if (!first) return undefined;
  const { origin } = first;
  const fields = origin.continued ? undefined : fieldsOf(origin.record);
  return { format: origin.format, fields, event: first.event, whole: (events) => fieldsOf(refill(origin, events)) };
}

/** Whether later records of its format can change or undo it, so that it can only be read together with them. */
export function isReplayed({ format }: ClientRecord): boolean {
  return format === 'claude-code' || format === 'gemini-cli';
}

/** A record with the entries of its events. */
export interface Grouped {
  entries: ClientEntry[];
  /** With `null` for each long string that the entries hold. */
  record: Fields;
  whole(): Fields;
}

/** Joins the events of each record of this format. All others stand alone, without a record. */
export function* groupByRecord(entries: ClientEntry[], format: TranscriptFormat): Generator<Grouped | ClientEntry> {
  let group: ClientEntry[] = [];
  for (const entry of entries) {
    const { client } = entry;
    if (client?.format !== format) {
      // A fork may end within a record.
      yield* [...group.splice(0), entry];
      continue;
    }
    group.push(entry);
    if (!client.fields) continue;
    const events = group.map((each) => each.client?.event ?? each.event);
    yield { entries: group, record: client.fields, whole: () => client.whole(events) };
    group = [];
  }
  yield* group;
}
