import type { Actor } from '../../model/actor.js';
import type { SessionRecord } from '../../model/events.js';
import { defined } from '../../util/objects.js';

/** A note that someone has put on a record. */
export interface Annotation {
  id: string;
  /** The record that it is about. */
  seq: number;
  text: string;
  author: Actor;
  ts: string;
  resolved?: { by?: Actor; ts: string };
}

/** Oldest first. Of several resolutions, the first stands. */
export async function foldAnnotations(
  records: AsyncIterable<SessionRecord> | Iterable<SessionRecord>,
): Promise<Annotation[]> {
  const byId = new Map<unknown, Annotation>();
  for await (const { ts, event } of records) {
    const known = byId.get(event.id);
    if (event.type === 'baton.annotated' && !known) {
      const { id, seq, text, author } = event;
      byId.set(id, { id, seq, text, author, ts } as Annotation);
    } else if (event.type === 'baton.annotation_resolved' && known) {
      known.resolved ??= defined({ by: event.by as Actor | undefined, ts });
    }
  }
  return [...byId.values()];
}
