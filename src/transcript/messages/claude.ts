import { isEvent, textOf } from '../../model/events.js';
import { commandIn } from '../../model/title.js';
import { digestOf } from '../../util/digest.js';
import { type Fields, fieldsOf, stringOf } from '../../util/objects.js';
import { isMeta, queuedPrompt, ROW_GAP, rowEvents } from '../import/claude-code.js';
import { addTo, callsIn, isMessage, isResult, type Row } from './claude-rows.js';
import { RowTree } from './claude-tree.js';
import { type ClientEntry, type Grouped, groupByRecord, isSaid, SAID } from './client-record.js';
import type { Entry } from './turns.js';

const ROW_TYPES: unknown[] = ['user', 'assistant', 'system', 'attachment', 'progress'];
const ABOUT_A_CALL = ['tool_use', 'tool_call_start', 'tool_result'];
/** What Claude Code writes as the user to end a turn. */
const INTERRUPTION = /^\[(?:Request interrupted|This turn ended|Tool call |Agent call interrupted)/;

const isRow = (item: Row | Entry): item is Row => 'uuid' in item;
const isGrouped = (item: Grouped | Entry): item is Grouped => 'record' in item;
const ofAnother = ({ isSidechain, teamName }: Fields): boolean => Boolean(isSidechain || teamName);

/** An import marks a row whose parent its file lacks. Without the mark, that parent was on a line that was left out. */
const hadParentInFile = ({ entries: [first] }: Grouped): boolean =>
  first?.client?.event.by !== 'claude-agent-sdk' && first?.client?.event.parentUnseen !== true;

/** The rows and the log's other entries, in order. */
function rowsAmong(items: (Grouped | Entry)[]): (Row | Entry)[] {
  // A sub-agent's own file has no other rows.
  const hasMain = items.some((item) => isGrouped(item) && 'message' in item.record && !ofAnother(item.record));
  const known = new Map<unknown, string | undefined>();
  let previous: string | undefined;
  let afterGap = false;
  return items.flatMap((item): (Row | Entry)[] => {
    if (!isGrouped(item)) {
      afterGap ||= item.event.type === ROW_GAP.type;
      return item.event.type === ROW_GAP.type ? [] : [item];
    }
    const { entries } = item;
    // Most rows are read from their events, and need no copy with every string.
    const isInEvents = 'message' in item.record && entries.some(({ event }) => SAID.includes(event.type));
    const record = isInEvents ? item.record : item.whole();
    const uuid = stringOf(record.uuid) ?? ('message' in record ? `#${entries[0]?.seq}` : undefined);
    if (uuid === undefined || !ROW_TYPES.includes(record.type)) return [];
    const aside = (hasMain && ofAnother(record)) || entries.some(({ event }) => event.sidechain === true);
    const named = stringOf(record.parentUuid) || undefined;
    const isCutOff = named !== undefined && !known.has(named) && (afterGap || hadParentInFile(item));
    // What the program prints, as opposed to what it saves, has no links.
    const unlinked = (isCutOff || !('parentUuid' in record)) && !record.isCompactSummary;
    const parent = !unlinked ? named : known.has(uuid) ? known.get(uuid) : previous;
    if (!aside && !known.has(uuid)) previous = uuid;
    known.set(uuid, parent);
    return [{ uuid, parent, record, entries, aside, mayHaveEarlierParent: isCutOff && !afterGap }];
  });
}

/** What a row says. If its events do not, as those of a copy and a summary do not, its record does. */
function said({ record, entries }: Row): Entry[] {
  const stored = entries.filter(({ event }) => SAID.includes(event.type));
  const [first] = entries;
  if (stored.length > 0 || !first) return stored;
  return rowEvents(record)
    .filter(isSaid)
    .map((event) => ({ ...first, event }));
}

function textIn(entries: Entry[]): string {
  return entries.map(({ event }) => (isEvent(event, 'user_input') ? textOf(event.content) : '')).join('');
}

/** A model may open with a line break, which gets a row of its own. It says nothing, and the API refuses it. */
function saysSomething({ event }: Entry): boolean {
  if (!isEvent(event, 'llm_response') || typeof event.content === 'string') return true;
  return event.content.some(({ type, text }) => type !== 'text' || /\S/.test(String(text)));
}

/** The queued prompts that the model was given: a reply follows, nothing does yet, or the queue says so. */
function deliveredPrompts({ live, trailing }: RowTree, records: Fields[]): Set<Row> {
  const absorbed = new Set(
    records.flatMap(({ type, reason, commandUuid, deliveryId }) =>
      type === 'queue-operation' && reason === 'absorbed_mid_turn' ? (stringOf(deliveryId || commandUuid) ?? []) : [],
    ),
  );
  const answered = new Set(trailing);
  let replyFollows = false;
  for (const row of live.toReversed()) {
    const { type, isMeta: meta, isCompactSummary, attachment } = row.record;
    const { source_uuid: source, delivery_id: delivery } = fieldsOf(attachment);
    const text = type === 'user' ? textIn(said(row)) : '';
    if (type === 'assistant' || isResult(row) || INTERRUPTION.test(text)) replyFollows = true;
    else if (type === 'user' && !meta && !isCompactSummary && !/^<(?:command-name|local-command)/.test(text))
      replyFollows = false;
    else if (replyFollows || absorbed.has(String(delivery || source))) answered.add(row);
  }
  // One that was put back in the queue has a row of its own, under its `source_uuid`.
  const shown = new Set<unknown>(live.map(({ uuid }) => uuid));
  return new Set(
    [...live, ...trailing].filter((row) => {
      if (!answered.has(row) || queuedPrompt(row.record) === undefined) return false;
      const uuid = fieldsOf(row.record.attachment).source_uuid || row.uuid;
      return (uuid === row.uuid || !shown.has(uuid)) && shown.add(uuid);
    }),
  );
}

/** The hash of the input that has a prompt's content, which a turn stores in place of the content. */
const sentAs = ({ entries }: Row): string | undefined => stringOf(entries[0]?.event.sent);

/** Gives each such prompt its input, which then stands where the row does and nowhere else. */
function withSentPrompts(items: (Row | Entry)[]): (Row | Entry)[] {
  if (!items.some((item) => isRow(item) && sentAs(item))) return items;
  const inputs = new Map<string | undefined, Entry>();
  const taken = new Set<Row | Entry>();
  const filled = items.map((item) => {
    if (!isRow(item) && item.event.type === 'user_input') inputs.set(digestOf(item.event.content), item);
    const input = isRow(item) ? inputs.get(sentAs(item)) : undefined;
    if (input) taken.add(input);
    return input ? { ...item, entries: [input] } : item;
  });
  return filled.filter((item) => !taken.has(item));
}

/** Leaves out input that was sent to the session and then given to Claude, whose row stands for it. */
function withoutEchoes(items: (Row | Entry)[]): (Row | Entry)[] {
  const sent = new Map<string, Entry[]>();
  const echoed = new Set<Row | Entry | undefined>();
  for (const item of items) {
    if (!isRow(item)) {
      if (item.event.type === 'user_input') addTo(sent, textIn([item]), item);
    } else if (sent.size > 0 && !item.aside && item.record.type !== 'assistant' && !isResult(item)) {
      const prompt = said(item);
      const text = textIn(prompt);
      if (prompt.length > 0) echoed.add(sent.get(commandIn(text) ?? text)?.pop());
    }
  }
  return items.filter((item) => !echoed.has(item));
}

/**
 * Places the entries that are not Claude's. One about a call is live if the call is. Any other belongs to the next
 * message, unless that is a summary, which replaces it.
 */
function placeOthers(
  items: (Row | Entry)[],
  live: Set<string>,
): Record<'before' | 'after', Map<string | undefined, Entry[]>> {
  const [before, after] = [new Map<string | undefined, Entry[]>(), new Map<string | undefined, Entry[]>()];
  const callers = new Map<unknown, string>();
  const seen = new Set<string>();
  let waiting: Entry[] = [];
  let lastLive: string | undefined;
  for (const item of items) {
    if (!isRow(item)) {
      const caller = ABOUT_A_CALL.includes(item.event.type) ? callers.get(item.event.id) : undefined;
      if (caller === undefined) waiting.push(item);
      else if (live.has(caller)) addTo(after, lastLive, item);
    } else if (isMessage(item) && !item.aside && !seen.has(item.uuid)) {
      seen.add(item.uuid);
      if (live.has(item.uuid)) lastLive = item.uuid;
      for (const id of callsIn(item)) callers.set(id, item.uuid);
      if (item.record.isCompactSummary !== true) before.set(item.uuid, waiting);
      waiting = [];
    }
  }
  return { before: before.set(undefined, waiting), after };
}

/** The entries of a log that has Claude's rows, imported or stored by the SDK, without those that are not live. */
export function claudeEntries(all: ClientEntry[]): { entries: Entry[]; incomplete: boolean } {
  const grouped = [...groupByRecord(all, 'claude-code')];
  const items = withSentPrompts(withoutEchoes(rowsAmong(grouped)));
  const tree = new RowTree(items.filter(isRow));
  const prompts = deliveredPrompts(
    tree,
    grouped.filter(isGrouped).map(({ record }) => record),
  );
  const { before, after } = placeOthers(items, new Set(tree.live.map(({ uuid }) => uuid)));
  const shows = (row: Row): boolean => !row.aside && (isMessage(row) ? !isMeta(row.record) : prompts.has(row));
  const entries = [...tree.live, ...tree.trailing].flatMap((row) => [
    ...(before.get(row.uuid) ?? []),
    ...(shows(row) ? said(row).filter(saysSomething) : []),
    ...(after.get(row.uuid) ?? []),
  ]);
  return {
    entries: [...entries, ...(before.get(undefined) ?? [])],
    incomplete: tree.incomplete || tree.live.some((row) => sentAs(row) || row.mayHaveEarlierParent),
  };
}
