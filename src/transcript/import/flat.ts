import { isKnownType, isOwnType, type SessionEvent } from '../../model/events.js';
import { defined, type Fields, isFields } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import type { Format } from './format.js';

/** A line of `baton cat` or of an archive segment. */
function isLogRecord(line: Fields): line is Fields & { event: Fields } {
  return !('type' in line) && typeof line.seq === 'number' && isFields(line.event);
}

function map(line: Fields): SessionEvent[] {
  const event = isLogRecord(line) ? defined({ ...line.event, ts: line.event.ts ?? line.ts }) : line;
  const { type } = event as Fields;
  if (typeof type !== 'string' || type === '') throw invalid('type', 'expected a string that is not empty');
  // Another session's leases and handoffs are history here, and must not act as this one's.
  return [isOwnType(type) ? { ...event, type: `imported.${type}` } : (event as SessionEvent)];
}

export const flat: Format = {
  name: 'flat',
  recognises: (line) =>
    isLogRecord(line) || (typeof line.type === 'string' && ('ts' in line || isKnownType(line.type))),
  createMapper: () => map,
};
