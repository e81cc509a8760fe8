import type { Log } from '../../core/log/log.js';
import { foldRecords } from '../../core/log/read.js';
import { Conversation } from '../../transcript/messages.js';
import type { Stretch } from './stretch.js';

/** How many records before a compaction are read first, for queued input or the rows that Claude preserved. */
const FIRST_LOOK_BACK = 256;

/**
 * Folds the live context, which ends with `last`: the log from the last compaction that carries messages, or from
 * `start`, and from any input that was still queued there. Only a rewind past that compaction takes the whole history.
 */
export async function readConversation(
  log: Log,
  last: Stretch,
  { start = last.fields.contextSeq, pending = true } = {},
): Promise<Conversation> {
  const fold = async (conversation: Conversation, after: number): Promise<Conversation> => {
    const range = { after, through: last.after, incarnation: last.fields.incarnation };
    if (after < last.after) await foldRecords(log, range, (record) => conversation.add(record));
    for (const record of last.records) if (record.seq > after) conversation.add(record);
    return conversation;
  };
  let after = start > last.through ? 0 : start - 1;
  for (let lookBack = FIRST_LOOK_BACK; after > 0; lookBack *= 8) {
    const hadTurns = last.hadTurnsBy(after);
    const recent = await fold(new Conversation({ partial: true, pending, contextSeq: start - 1, hadTurns }), after);
    if (recent.needsEarlier) break;
    if (recent.needsEarlierInput === undefined && !recent.needsEarlierRows) return recent;
    after = Math.min(after - lookBack, (recent.needsEarlierInput ?? Infinity) - 1);
  }
  return fold(new Conversation({ partial: false, pending }), 0);
}
