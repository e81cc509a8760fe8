import type { SessionRecord } from '../../model/events.js';
import { isFields } from '../../util/objects.js';
import type { Call } from './journal.js';

/** What a call gives its handler, from the event that ended it and those that it stored. */
export function resultOf(ending: Call['ending'], records: SessionRecord[] = []): unknown {
  if (ending?.type === 'baton.answered') return ending.answer;
  if (ending?.type === 'baton.child_finished') return ending.report;
  if (ending?.type !== 'baton.turn_step_finished') return undefined;
  const { as, kind, result } = ending;
  const event = structuredClone(records.at(-1)?.event);
  if (as === 'event') return event;
  if (as) return as === 'json' ? JSON.parse(String(event?.content)) : event?.content;
  if (kind !== 'model') return result;
  return event ?? (isFields(result) && 'content' in result ? { ...result, type: 'llm_response' } : result);
}
