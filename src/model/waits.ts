import type { Effect } from './effects.js';
import { addEffects } from './effects.js';
import type { SessionEvent } from './events.js';
import { escapeName } from './names.js';
import type { OwnEvent } from './own-events.js';
import type { StoredWait } from './turn-events.js';
/** The wait that an event opens, with a deadline that is still to be counted from when it is stored. */
export function waitOpenedBy(event: OwnEvent<'baton.asked' | 'baton.wait_opened'>): StoredWait & { afterMs?: number } {
  const { key = '', timeoutMs: afterMs } = event;
  if (event.type === 'baton.asked') {
    const { id, prompt, choices, fields, data } = event;
    return { key, kind: 'ask', afterMs, ref: id, details: JSON.stringify({ id, prompt, choices, fields, data }) };
  }
  const { kind, at, match, name } = event;
  const ref = match ? JSON.stringify(match.type) : name && escapeName(name);
  return { key, kind, at, afterMs, ref, details: match && JSON.stringify(match) };
}

/** What `timer:<name>` holds. */
export function timerContent(event: SessionEvent): string {
  const effects: Effect[] = [];
  addEffects(effects, event, 0);
  return `${JSON.stringify(event)}\n${JSON.stringify(effects)}`;
}
