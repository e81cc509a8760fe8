import { readFields } from '../../core/log/info.js';
import type { Log } from '../../core/log/log.js';
import { foldRecords, readRecord } from '../../core/log/read.js';
import { unescapeName } from '../../model/names.js';
import { Conversation } from '../../transcript/messages.js';

/** How many records before Claude's summary are read first, for its boundary and the rows that it preserved. */
const FIRST_LOOK_BACK = 256;

/**
 * Folds the live context: the log from the last compaction that carries messages. `withWork` also feeds in the
 * run, the turn and the steps that were open from before it. Only a rewind past that compaction takes the whole history.
 */
export async function readConversation(
  log: Log,
  { withWork = false, through = Infinity, pending = true } = {},
): Promise<Conversation> {
  const fields = await readFields(log, ['contextSeq', 'runSeq', 'runEndSeq', 'openSteps', 'turnId']);
  const start = withWork && fields.turnId > 0 ? Math.min(fields.contextSeq, fields.turnId) : fields.contextSeq;
  const steps = withWork ? fields.openSteps.map((key) => `step:${unescapeName(key)}` as const) : [];
  let after = start > through ? 0 : start - 1;
  const marks = after > 0 && steps.length > 0 ? Object.values(await readFields(log, steps)) : [];
  const seqs = withWork ? [fields.runSeq, fields.runEndSeq, ...marks] : [];
  for (let lookBack = FIRST_LOOK_BACK; after > 0; after -= lookBack, lookBack *= 8) {
    const recent = new Conversation({ partial: true, pending, contextSeq: start - 1 });
    for (const seq of new Set(seqs.filter((each) => each > 0 && each <= after).sort((a, b) => a - b))) {
      const record = await readRecord(log, seq);
      if (record) recent.add(record);
    }
    await foldRecords(log, { after, through }, (record) => recent.add(record));
    if (recent.needsEarlier) break;
    if (!recent.needsEarlierRows) return recent;
  }
  const whole = new Conversation({ partial: false, pending });
  await foldRecords(log, { through }, (record) => whole.add(record));
  return whole;
}
