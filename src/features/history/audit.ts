import type { Actor } from '../../model/actor.js';
import { isEvent, type SessionRecord } from '../../model/events.js';
import type { TurnError, TurnStatus } from '../../model/turn-events.js';
import { CallStates } from '../../transcript/call-states.js';
import { type Call, type CallProgress, OpenCalls, reportsIn } from '../../transcript/calls.js';
import { isEdit } from '../../transcript/edits.js';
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
      /** Of a turn's call that was denied or has no result. Only one that is `interrupted` was cut off, and may have run. */
      state?: 'denied' | 'waiting' | 'pending' | 'not_run' | 'interrupted';
    }
  | { kind: 'asked'; id: string; prompt: string; call?: string }
  | { kind: 'turn_started'; turn: number }
  | { kind: 'turn_ended'; turn: number; status: TurnStatus; error?: TurnError }
  | { kind: 'attempt_failed'; turn?: number; error: TurnError; retryMs?: number }
  | { kind: 'turn_step_finished'; turn: number; key: string; late?: true }
  | { kind: 'turn_step_failed'; turn: number; key: string; error: TurnError; retryMs?: number; mayHaveRun?: true }
  | { kind: 'wait_opened'; turn: number; key: string; waitsFor: 'sleep' | 'input' | 'child' | 'handoff' | 'retry' }
  | { kind: 'wait_ended'; turn: number; key: string }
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

/** A tool call, an approval, what a turn did, a change of state or a change of owner. `by` is set when it was not the owner's doing. */
export type AuditEntry = { seq: number; ts: string; ownerVersion: number; by?: SessionRecord['from'] } & Details;

const OWN_FIELDS = new Map([
  ['baton.asked', ['id', 'prompt', 'call']],
  ['baton.turn_started', ['turn']],
  ['baton.turn_ended', ['turn', 'status', 'error']],
  ['baton.attempt_failed', ['turn', 'error', 'retryMs']],
  ['baton.turn_step_finished', ['turn', 'key', 'late']],
  ['baton.turn_step_failed', ['turn', 'key', 'error', 'retryMs', 'mayHaveRun']],
  ['baton.wait_opened', ['turn', 'key']],
  ['baton.wait_ended', ['turn', 'key']],
  ['baton.answered', ['question', 'answer']],
  ['baton.cancelled', ['reason']],
  ['baton.state_changed', ['from', 'to']],
  ['baton.moved', ['fromPool', 'toPool']],
  ['baton.handoff_committed', ['fromHost', 'toHost', 'fromActor', 'toActor', 'note']],
  ['baton.acquired', ['host', 'reason', 'fromHost']],
]);

function entryOf({ seq, ts, ownerVersion, from }: SessionRecord, details: Fields): AuditEntry {
  return defined({ seq, ts, ownerVersion, by: from, ...details }) as AuditEntry;
}

function ownEntryOf(record: SessionRecord): AuditEntry | undefined {
  const { event } = record;
  const { type, turn, key } = event;
  // What ends a turn's other waits is told in the same way.
  if (key !== undefined && (type === 'baton.question_expired' || type === 'baton.child_finished'))
    return entryOf(record, { kind: 'wait_ended', turn, key });
  // A tool has an entry of its own, and a model call or an append has no effect.
  if (type === 'baton.turn_step_finished' && event.kind !== 'step' && !event.late) return undefined;
  const fields = OWN_FIELDS.get(type)?.map((field) => [field, event[field]]);
  const waitsFor = type === 'baton.wait_opened' ? event.kind : undefined;
  return fields && entryOf(record, { kind: type.slice('baton.'.length), ...Object.fromEntries(fields), waitsFor });
}

/**
 * What happened, in the order of the log, with each call's result beside it. Work that a rewind undid still happened,
 * and is listed.
 */
export async function* auditTrail(records: AsyncIterable<SessionRecord>): AsyncGenerator<AuditEntry> {
  const open = new OpenCalls();
  const entries = new Map<Call, AuditEntry>();
  const states = new CallStates();
  const unanswered = new Map<AuditEntry, CallProgress | undefined>();
  const setAside = new Set<AuditEntry>();
  const waiting: AuditEntry[] = [];
  const withState = (entry: AuditEntry): AuditEntry =>
    Object.assign(entry, defined({ state: unanswered.get(entry)?.state }));
  let turn = 0;

  for await (const record of records) {
    const { seq, event } = record;
    const progress = states.add(event);
    for (const [index, [as, fields]] of reportsIn(event).entries()) {
      const { call } = open.report(as, fields, seq, turn);
      const known = entries.get(call);
      const entry = known ?? entryOf(record, { kind: 'tool_call', id: call.id, name: call.name });
      Object.assign(entry, { input: call.input ?? null });
      unanswered.set(entry, progress[index]);
      if (known) continue;
      entries.set(call, entry);
      waiting.push(entry);
    }
    for (const [, fields] of isEdit(event) ? reportsIn({ ...event, type: 'llm_response' }) : []) {
      const call = open.edit(fields);
      if (call) Object.assign(entries.get(call) ?? {}, { name: call.name, input: call.input ?? null });
    }
    if (event.type === 'tool_result' || event.type === 'user_input' || event.type.startsWith('in_flight_')) turn++;
    if (states.left.length > 0) turn++;

    const call = isEvent(event, 'tool_result') ? open.answer(event.id) : undefined;
    const answered = call && entries.get(call);
    if (answered) {
      Object.assign(answered, { resultSeq: seq, output: event.content ?? null, isError: event.isError === true });
      if (event.denied === true) Object.assign(answered, { state: 'denied' });
      entries.delete(call);
      unanswered.delete(answered);
      if (setAside.delete(answered)) waiting.push(answered);
    }

    const own = ownEntryOf(record);
    if (own) waiting.push(own);

    while (waiting[0] && (!unanswered.has(waiting[0]) || waiting.length > MAX_WAITING)) {
      const entry = waiting.shift() as AuditEntry;
      if (unanswered.has(entry)) setAside.add(entry);
      else yield entry;
    }
  }
  yield* [...waiting, ...setAside].map(withState);
}
