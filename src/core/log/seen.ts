import type { Ref } from '../../store/keys.js';
import type { Log } from './log.js';
// A failover can give a seq to another record, so a number that a caller hands back may no longer mean what it did.
// Each handle therefore remembers the latest record that it was shown. A record that replaces a lost one is later.

export interface Seen {
  seq: number;
  /** The record's time. */
  at: number;
  /** Of the store, when the record was seen. */
  generation?: number;
}

const seenBy = new WeakMap<Ref, Seen>();

export function noteSeen({ runtime, ref }: Log, seq: number, at = 0): void {
  const seen = seenBy.get(ref);
  if (at > (seen?.at ?? 0) || (at === seen?.at && seq > seen.seq))
    seenBy.set(ref, { seq, at, generation: runtime.store.generation });
}

/** What the handle knows now. Pass it to `requireSameRecord` to go by that, whatever the handle is shown meanwhile. */
export const lastSeen = ({ ref }: Log): Seen | undefined => seenBy.get(ref);

/** Lets the next call go by what Redis has now, once the caller has been told of a rollback. */
export function forgetSeen({ ref }: Log): void {
  seenBy.delete(ref);
}
