import { type Fields, fieldsOf, stringOf } from '../../util/objects.js';
import type { Entry } from './turns.js';

/** A line of Claude's transcript. The lines form a tree, and one path through it is the conversation. */
export interface Row {
  uuid: string;
  parent: string | undefined;
  record: Fields;
  /** Those of the events that it was stored as. */
  entries: Entry[];
  /** It belongs to a sub-agent or a teammate. */
  aside: boolean;
  /** Its own parent was left out of an import, or is before the records that were read. */
  mayHaveEarlierParent: boolean;
}

export const isMessage = ({ record }: Row): boolean => record.type === 'user' || record.type === 'assistant';
export const timeOf = (row: Row | undefined): string => stringOf(row?.record.timestamp) ?? '';

function idsIn({ record }: Row, type: string, key: string): string[] {
  const { content } = fieldsOf(record.message);
  const blocks = Array.isArray(content) ? content.map(fieldsOf) : [];
  return blocks.flatMap((block) => (block.type === type ? (stringOf(block[key]) ?? []) : []));
}

export const callsIn = (row: Row): string[] => idsIn(row, 'tool_use', 'id');
export const resultsIn = (row: Row): string[] => idsIn(row, 'tool_result', 'tool_use_id');
export const isResult = (row: Row): boolean => row.record.type === 'user' && resultsIn(row).length > 0;

/** The id that the rows of one response share. */
export function responseOf({ record }: Row): string | undefined {
  return record.type === 'assistant' ? stringOf(fieldsOf(record.message).id) : undefined;
}

/** The rows that a compaction kept, to stand after `anchor`: all of them, or only the first and the last. */
export interface Preserved {
  anchor: string;
  uuids: string[];
  listsAll: boolean;
}

export const isBoundary = ({ record }: Row): boolean =>
  record.type === 'system' && record.subtype === 'compact_boundary';

export function preservedBy(row: Row): Preserved | undefined {
  if (!isBoundary(row)) return undefined;
  const { preservedMessages, preservedSegment } = fieldsOf(row.record.compactMetadata);
  const { anchorUuid, uuids, headUuid, tailUuid } = fieldsOf(preservedMessages ?? preservedSegment);
  const listed: unknown[] = Array.isArray(uuids) ? uuids : [headUuid, tailUuid];
  const kept = listed.flatMap((uuid) => stringOf(uuid) ?? []);
  return kept.length > 0 ? { anchor: String(anchorUuid), uuids: kept, listsAll: Array.isArray(uuids) } : undefined;
}

/** A compaction that kept no row. The responses and calls after it are new ones, even under an earlier id. */
export const startsAfresh = (row: Row): boolean => isBoundary(row) && !preservedBy(row);

export function addTo<Key, Value>(lists: Map<Key, Value[]>, key: Key, value: Value): void {
  const list = lists.get(key);
  if (list) list.push(value);
  else lists.set(key, [value]);
}
