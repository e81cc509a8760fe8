import type { SessionRecord } from '../../model/events.js';
import { isInput } from '../../model/own-events.js';
import { readPages } from './cursor.js';
import { readFields } from './info.js';
import type { Log } from './log.js';
import { parsePage } from './pages.js';
import { noteSeen } from './seen.js';
/** The input after `after` that nobody has acknowledged, as of now. `endOf` may say where to stop instead. */
export async function* pendingInput(
  log: Log,
  after = 0,
  endOf?: (inputSeq: number) => Promise<number>,
): AsyncGenerator<SessionRecord> {
  const fields = await readFields(log, ['inboxFrom', 'inputSeq', 'ackedSeq', 'settledInput', 'reservedInput']);
  const { inboxFrom, inputSeq, ackedSeq } = fields;
  // Turns have had these, or are to.
  const taken = new Set([...fields.settledInput, ...fields.reservedInput].map(Number));
  const start = Math.max(after, inboxFrom - 1, ackedSeq);
  if (start >= inputSeq) return;
  for await (const page of readPages(log, start, (await endOf?.(inputSeq)) ?? inputSeq)) {
    for (const record of parsePage(log, page).filter((each) => isInput(each) && !taken.has(each.seq))) {
      noteSeen(log, record.seq, Date.parse(record.ts));
      yield record;
    }
  }
}

/** Whether an input gets a turn. A cancellation only stops those before it. */
export const startsTurn = ({ event }: SessionRecord): boolean => event.type !== 'baton.cancelled';

/** The turn that is open or is the next to run, if there is one, as of the input `inputSeq`. */
export async function turnAtHand(log: Log): Promise<{ first?: number; inputSeq: number }> {
  const { turnId, inputSeq, cancelSeq } = await readFields(log, ['turnId', 'inputSeq', 'cancelSeq']);
  if (turnId > 0) return { first: turnId, inputSeq };
  for await (const record of pendingInput(log, cancelSeq)) return { first: record.seq, inputSeq };
  return { inputSeq };
}
