import type { Actor } from '../../model/actor.js';
import { isEvent, type SessionEvent, type SessionRecord } from '../../model/events.js';
import { type Call, isCallBlock, OpenCalls, type Report } from '../../transcript/calls.js';
import { defined, type Fields } from '../../util/objects.js';

/** How many entries wait behind a call without a result, before that call is set aside to come later. */
const MAX_WAITING = 1000;

type Details =
  | {
      kind: 'tool_call';
      id: string;
      name: string;
      input: unknown;
      /** This and the two fields after it are absent when the call has no result. */
      resultSeq?: number;
      output?: unknown;
      isError?: boolean;
    }
  | { kind: 'asked'; id: string; prompt: string }
  | { kind: 'answered'; question: string; answer: unknown }
  | { kind: 'cancelled'; reason?: string }
  | { kind: 'state_changed'; from?: string; to: string }
  | { kind: 'handoff_committed'; fromHost?: string; toHost?: string; fromActor?: Actor; toActor?: Actor; note?: string }
  | {
      kind: 'acquired';
      host: string;
      reason: 'acquire' | 'takeover' | 'handoff' | 'input' | 'requeue';
      fromHost?: string;
    };

/** A tool call, an approval, a change of state or a change of owner. `by` is set when it was not the owner's doing. */
export type AuditEntry = { seq: number; ts: string; ownerVersion: number; by?: SessionRecord['from'] } & Details;

const OWN_FIELDS = new Map([
  ['baton.asked', ['id', 'prompt']],
  ['baton.answered', ['question', 'answer']],
  ['baton.cancelled', ['reason']],
  ['baton.state_changed', ['from', 'to']],
  ['baton.handoff_committed', ['fromHost', 'toHost', 'fromActor', 'toActor', 'note']],
  ['baton.acquired', ['host', 'reason', 'fromHost']],
]);

function entryOf({ seq, ts, ownerVersion, from }: SessionRecord, details: Fields): AuditEntry {
  return defined({ seq, ts, ownerVersion, by: from, ...details }) as AuditEntry;
}

function reportsIn(event: SessionEvent): [Report, Fields & { id: string }][] {
  if (isEvent(event, 'tool_use') || isEvent(event, 'tool_call_start')) return [[event.type, event]];
  if (!isEvent(event, 'llm_response') || typeof event.content === 'string') return [];
  return event.content.flatMap((block) => (isCallBlock(block) ? [['block', block] as [Report, typeof block]] : []));
}

/**
 * What happened, in the order of the log, with each call's result beside it. Work that a rewind undid still happened,
 * and is listed.
 */
export async function* auditTrail(records: AsyncIterable<SessionRecord>): AsyncGenerator<AuditEntry> {
  const open = new OpenCalls();
  const entries = new Map<Call, AuditEntry>();
  const unanswered = new Set<AuditEntry>();
  const setAside = new Set<AuditEntry>();
  const waiting: AuditEntry[] = [];
  let turn = 0;

  for await (const record of records) {
    const { seq, event } = record;
    for (const [as, fields] of reportsIn(event)) {
      const { call } = open.report(as, fields, seq, turn);
      const known = entries.get(call);
      const entry = known ?? entryOf(record, { kind: 'tool_call', id: call.id, name: call.name });
      Object.assign(entry, { input: call.input ?? null });
      if (known) continue;
      entries.set(call, entry);
      unanswered.add(entry);
      waiting.push(entry);
    }
    if (event.type === 'tool_result' || event.type === 'user_input' || event.type.startsWith('in_flight_')) turn++;

    const call = isEvent(event, 'tool_result') ? open.answer(event.id) : undefined;
    const answered = call && entries.get(call);
    if (answered) {
      Object.assign(answered, { resultSeq: seq, output: event.content ?? null, isError: event.isError === true });
      entries.delete(call);
      unanswered.delete(answered);
      if (setAside.delete(answered)) waiting.push(answered);
    }

    const fields = OWN_FIELDS.get(event.type)?.map((field) => [field, event[field]]);
    if (fields)
      waiting.push(entryOf(record, { kind: event.type.slice('baton.'.length), ...Object.fromEntries(fields) }));

    while (waiting[0] && (!unanswered.has(waiting[0]) || waiting.length > MAX_WAITING)) {
      const entry = waiting.shift() as AuditEntry;
      if (unanswered.has(entry)) setAside.add(entry);
      else yield entry;
    }
  }
  yield* waiting;
  yield* setAside;
}
