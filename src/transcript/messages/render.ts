import { z } from 'zod';
import { mapStrings } from '../../util/objects.js';
import { validate } from '../../util/validate.js';
import { toAnthropic } from './anthropic.js';
import { toOpenAI } from './openai.js';
import type { Turn, Turns } from './turns.js';
import type { AnthropicMessage, MessageFormat, MessageOptions, Messages, OpenAIMessage, Repair } from './types.js';

/** What stands in for the result of a call that has none. */
const NO_RESULT = {
  waiting: 'This call is waiting for approval, and has not run.',
  pending: 'This call has no result yet: its turn has not ended.',
  not_run: 'This call was not run: its turn ended first.',
  interrupted:
    'This call was interrupted before its result was recorded. It may have run: check its effects before repeating it.',
};

const optionsSchema = z.object({
  format: z.enum(['anthropic', 'openai']).optional(),
  last: z.int().nonnegative().optional(),
  unanswered: z.enum(['error', 'drop']).optional(),
  uniqueIds: z.boolean().optional(),
});

function settleCalls(turn: Turn, unanswered: MessageOptions['unanswered'], repairs: Repair[]): void {
  if (turn.results.length === turn.calls.size) return;
  const answered = new Set(turn.results.map((result) => result.call));
  turn.blocks = turn.blocks.filter((block) => {
    const call = turn.calls.get(block);
    if (!call || answered.has(call)) return true;
    const drop = unanswered === 'drop';
    repairs.push({ kind: drop ? 'call_dropped' : 'result_added', seq: call.seq, id: call.id });
    if (drop) turn.calls.delete(block);
    else turn.results.push({ call, content: NO_RESULT[call.progress?.state ?? 'interrupted'], isError: true });
    return !drop;
  });
}

/** A new id depends only on what came before it, so a growing conversation keeps its prefix for the prompt cache. */
function renameRepeats(turns: Turn[], repairs: Repair[]): void {
  const uses = new Map<string, number>();
  for (const call of turns.flatMap((turn) => [...turn.calls.values()])) {
    const { id, seq } = call;
    if (uses.has(id)) repairs.push({ kind: 'call_renamed', seq, id });
    while (uses.has(call.id)) {
      const count = (uses.get(id) ?? 0) + 1;
      uses.set(id, count);
      call.id = `${id}_${count}`;
    }
    uses.set(call.id, 1);
  }
}

/** Uses up `turns`. */
export function render(turns: Turns, options: MessageOptions): Messages<MessageFormat> {
  const { format, last = Infinity, unanswered, uniqueIds } = validate(optionsSchema, options, 'options');
  const earlier = [...turns.orphans];
  if (uniqueIds) renameRepeats(turns.list, earlier);

  // Whole turns, from the end: that is what keeps a call and its result together.
  const groups: (AnthropicMessage | OpenAIMessage)[][] = [];
  const repairs: Repair[] = [];
  let [index, count] = [turns.list.length, 0];
  while (index > 0 && count < last) {
    const turn = turns.list[--index] as Turn;
    settleCalls(turn, unanswered, repairs);
    const raw = format === 'openai' ? toOpenAI(turn, repairs) : toAnthropic(turn);
    const mended = mapStrings(raw, (text) => text.toWellFormed());
    if (mended !== raw) repairs.push({ kind: 'text_mended', seq: turn.seq });
    groups.push(mended);
    count += mended.length;
  }
  const firstSeq = index === 0 ? 0 : (turns.list[index]?.seq ?? Infinity);
  return {
    messages: groups.reverse().flat(),
    repairs: [...earlier.filter((repair) => repair.seq >= firstSeq), ...repairs].sort((a, b) => a.seq - b.seq),
  };
}
