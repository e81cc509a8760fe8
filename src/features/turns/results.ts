import type { SessionRecord } from '../../model/events.js';
import { EVENT_SCHEMAS } from '../../model/events.js';
import { isFields } from '../../util/objects.js';
import type { Call } from './journal.js';

/** Whether what a model call gave has the fields of an `llm_response`. */
export function isResponse(result: unknown): result is object {
  return isFields(result) && EVENT_SCHEMAS.llm_response.shape.content.safeParse(result.content).success;
}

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
  if (result === undefined) return event;
  return isResponse(result) ? { ...result, type: 'llm_response' } : result;
}
