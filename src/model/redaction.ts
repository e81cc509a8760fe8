import { isFields } from '../util/objects.js';
import type { SessionEvent } from './events.js';
import { isOwnType } from './events.js';
import { isOwnEvent } from './own-events.js';

// Redaction replaces what people and models wrote. It leaves alone what Baton itself goes by: names, ids, hashes, states.

/** The parts of a value that are kept: all of it, text that matches, or some of its fields. It applies to each item of an array. */
type Kept = true | RegExp | { [field: string]: Kept };

const CALL = { id: true } as const;
const ANY_TEXT = /^/;
const BLOCKS = { id: ANY_TEXT, tool_use_id: ANY_TEXT };
const MEMORY = { id: true, memory: { scope: true, priority: true, createdAt: true, updatedAt: true } } as const;

/** In Baton's own events everything is kept but these fields, which hold users' text. */
const REDACTED_FIELDS = new Set([
  'answer',
  'attempt',
  'change',
  'data',
  'details',
  'deltas',
  'error',
  'match',
  'goal',
  'memory',
  'metadata',
  'note',
  'prompt',
  'reason',
  'report',
  'result',
  'text',
  'title',
  'value',
]);

/** What is kept of users' events, and inside those fields. */
const KEPT: Partial<Record<string, Kept>> = {
  user_input: { content: BLOCKS },
  llm_response: { content: BLOCKS },
  tool_use: CALL,
  tool_call_start: CALL,
  tool_call_end: CALL,
  tool_result: CALL,
  compaction: { messages: { role: true, content: BLOCKS } },
  file_snapshot: { files: { path: true, action: true } },
  rewound: { id: true },
  in_flight_end: { reason: /^(error|failed|aborted|cancelled|interrupted)$/ },
  'baton.turn_step_failed': { error: { code: true, key: true } },
  'baton.asked': { data: { tree: /^[0-9a-f]{40,64}$/ } },
  'baton.finished': { report: { outcome: true, deliverables: true } },
  'baton.memory_added': MEMORY,
  'baton.memory_replaced': MEMORY,
  'baton.goal_changed': { change: { status: true } },
  'baton.goal_replaced': { goal: { status: true } },
};

/** Baton's own named values, by the start of their names. */
const KEPT_VALUES: [RegExp, Kept][] = [
  [/^baton\.(workspace|attachments?\.|plan\.hash)/, true],
  [/^baton\.plan\.cursor/, { hash: true }],
  [/^(todos|tasks)$/, { id: true, status: true, dependsOn: true }],
];

function keep(kept: Kept | undefined, given: unknown, redacted: unknown): unknown {
  if (kept === undefined || given === redacted) return redacted;
  if (kept === true) return given;
  if (kept instanceof RegExp) return typeof given === 'string' && kept.test(given) ? given : redacted;
  if (Array.isArray(given) && Array.isArray(redacted)) return given.map((item, at) => keep(kept, item, redacted[at]));
  if (!isFields(given) || !isFields(redacted)) return redacted;
  const fields = Object.entries(kept).map(([field, part]) => [field, keep(part, given[field], redacted[field])]);
  return { ...redacted, ...Object.fromEntries(fields) };
}

function keptOf(event: SessionEvent): Kept {
  const own = isOwnType(event.type) ? Object.keys(event).filter((field) => !REDACTED_FIELDS.has(field)) : [];
  const hasValue = isOwnEvent(event, 'baton.value') || isOwnEvent(event, 'baton.value_staged');
  const value = hasValue && KEPT_VALUES.find(([name]) => name.test(event.name))?.[1];
  const inside = Object.hasOwn(KEPT, event.type) ? (KEPT[event.type] as object) : {};
  return { ...Object.fromEntries(own.map((field) => [field, true])), ...inside, ...(value && { value }) };
}

export function redactEvent<Event extends SessionEvent>(event: Event, redact: <Value>(value: Value) => Value): Event {
  const redacted = redact(event);
  return redacted === event ? event : (keep(keptOf(event), event, redacted) as Event);
}
