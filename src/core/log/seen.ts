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

/** What a handle had seen before a possible failover, and the ranges up to there that it has been shown since. */
interface Earlier {
  seen: Seen;
  shown: Map<number, number>;
}

const MAX_EARLIER = 8;

const seenBy = new WeakMap<Ref, Seen>();
const earlierBy = new WeakMap<Ref, Earlier[]>();

/** The handle was shown the records from `firstSeq` to `seq`. One that only learned where the log ends was shown none. */
export function noteSeen({ runtime, ref }: Log, seq: number, at = 0, firstSeq = seq): void {
  const seen = seenBy.get(ref);
  const { generation } = runtime.store;
  if (at > (seen?.at ?? 0) || (at === seen?.at && seq > seen.seq)) {
    if (seen && seen.generation !== generation)
      earlierBy.set(ref, [...(earlierBy.get(ref) ?? []), { seen, shown: new Map() }].slice(-MAX_EARLIER));
    seenBy.set(ref, { seq, at, generation });
  }
  // Only a record that is later than what was seen can have replaced one.
  for (const { seen: before, shown } of earlierBy.get(ref) ?? []) {
    if (firstSeq <= before.seq && at > before.at) shown.set(firstSeq, Math.max(seq, shown.get(firstSeq) ?? 0));
  }
}

/**
 * What the handle knows now, or with `seq` what it knew when it may have been given that number. Pass it to
 * `requireSameRecord` to go by that, whatever the handle is shown meanwhile.
 */
export function lastSeen({ ref }: Log, seq = Infinity): Seen | undefined {
  const earlier = earlierBy
    .get(ref)
    ?.find(({ seen, shown }) => seq <= seen.seq && ![...shown].some(([first, last]) => first <= seq && seq <= last));
  return earlier?.seen ?? seenBy.get(ref);
}

/** Lets the next call go by what Redis has now, once the caller has been told of a rollback. */
export function forgetSeen({ ref }: Log): void {
  seenBy.delete(ref);
  earlierBy.delete(ref);
}
