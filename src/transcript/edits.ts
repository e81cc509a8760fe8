import type { SessionEvent } from '../model/events.js';
import { EVENT_SCHEMAS } from '../model/events.js';

/** Whether the event has new content for the response whose `responseId` it `replaces`. Empty content withdraws it. */
export function isEdit({ type, replaces, content }: SessionEvent): boolean {
  return (
    type === 'context' &&
    typeof replaces === 'string' &&
    EVENT_SCHEMAS.llm_response.shape.content.safeParse(content).success
  );
}

/** The entries with each response as it was last edited, and without the edits. */
export function withEdits<Entry extends { event: SessionEvent }>(entries: Entry[]): Entry[] {
  const edited: Entry[] = [];
  const places = new Map<unknown, number>();
  for (const entry of entries) {
    const { type, responseId, replaces, content } = entry.event;
    if (type === 'llm_response' && responseId !== undefined) places.set(responseId, edited.length);
    if (!isEdit(entry.event)) {
      edited.push(entry);
      continue;
    }
    const at = places.get(replaces) ?? -1;
    const response = edited[at];
    if (response) edited[at] = { ...response, event: { ...response.event, content } };
  }
  return edited;
}
