import type { SessionEvent } from '../model/events.js';
import { EVENT_SCHEMAS } from '../model/events.js';
import { reportsIn } from './calls.js';

/** Whether the event has new content for the response whose `responseId` it `replaces`. Empty content withdraws it. */
export function isEdit({ type, replaces, content }: SessionEvent): boolean {
  return (
    type === 'context' &&
    typeof replaces === 'string' &&
    EVENT_SCHEMAS.llm_response.shape.content.safeParse(content).success
  );
}

/** The entries with each response as it was last edited. One whose call has been run cannot be withdrawn. */
export function withEdits<Entry extends { event: SessionEvent }>(entries: Entry[]): Entry[] {
  if (!entries.some(({ event }) => isEdit(event))) return entries;
  const edited: Entry[] = [];
  const [byResponse, byCall, actedOn] = [new Map<unknown, number>(), new Map<string, number>(), new Set<unknown>()];
  for (const entry of entries) {
    const { event } = entry;
    if (isEdit(event)) {
      const at = byResponse.get(event.replaces) ?? -1;
      const response = event.content === '' && actedOn.has(at) ? undefined : edited[at];
      if (response) edited[at] = { ...response, event: { ...response.event, content: event.content } };
      continue;
    }
    if (event.type === 'llm_response') byResponse.set(event.responseId, edited.length);
    for (const [as, { id }] of reportsIn(event)) {
      if (as === 'block') byCall.set(id, edited.length);
      else actedOn.add(byCall.get(id));
    }
    edited.push(entry);
  }
  return edited;
}
