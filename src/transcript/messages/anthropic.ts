import type { ContentBlock } from '../../model/events.js';
import { defined, isFields, stringOf } from '../../util/objects.js';
import type { Call } from '../calls.js';
import { cacheControl, caller, toBlock } from './anthropic-blocks.js';
import { dropLastThinking, fitSequence } from './anthropic-sequence.js';
import { convertBlocks, eachTurn, type Format, losesFields, NO_ERROR_TEXT, type Note } from './format.js';
import { plainId } from './ids.js';
import { asText, blocksIn } from './results.js';
import type { Result, Turn } from './turns.js';
import type { AnthropicBlock, AnthropicMessage } from './types.js';

function callBlock({ id, name, input, extra }: Call, note: Note): ContentBlock {
  const isWrapped = !isFields(input) && input != null;
  if (isWrapped || losesFields(extra, ['caller', 'toolset_name', 'cache_control'])) note('block_changed', id);
  return defined({
    type: 'tool_use',
    id,
    name,
    input: isWrapped ? { input } : (input ?? {}),
    caller: caller.parse(extra.caller),
    toolset_name: stringOf(extra.toolset_name),
    cache_control: cacheControl.parse(extra.cache_control),
  });
}

function resultBlock({ call, content, isError, extra }: Result, note: Note): ContentBlock {
  const blocks = blocksIn(content);
  const toolset = stringOf(call.extra.toolset_name);
  let states = 0;
  let converted = !blocks
    ? asText(content)
    : convertBlocks(blocks, note, (part, block) => {
        // An error holds only text, and only a tool of a toolset has a browser, with one state.
        if (block.type === 'browser_state' && (!toolset || states++ > 0)) return undefined;
        const accepted = toBlock('result', part, block, note);
        return isError && accepted?.type !== 'text' ? undefined : accepted;
      });
  if (isError && (typeof converted === 'string' ? converted.trim() : converted).length === 0) {
    converted = NO_ERROR_TEXT;
    note('block_changed', call.id);
  }
  return defined({
    type: 'tool_result',
    tool_use_id: call.id,
    content: converted,
    is_error: isError,
    toolset_name: toolset,
    cache_control: cacheControl.parse(extra.cache_control) ?? undefined,
  });
}

function toMessages(turn: Turn, note: Note): AnthropicMessage[] {
  const role = turn.role === 'assistant' ? 'assistant' : 'user';
  const blocks = convertBlocks(turn.blocks, note, (part, block) => {
    const call = turn.calls.get(block);
    return call ? callBlock(call, note) : toBlock(role, part, block, note);
  });
  dropLastThinking(blocks, note);
  if (blocks.length === 0) return [];
  if (turn.role === 'system') note('message_changed');

  const message: AnthropicMessage = { role, content: turn.text ?? (blocks as AnthropicBlock[]) };
  const results = turn.results.map((result) => resultBlock(result, note));
  return results.length > 0 ? [message, { role: 'user', content: results as AnthropicBlock[] }] : [message];
}

export const anthropic: Format<AnthropicMessage> = {
  uniqueIn: 'conversation',
  fitId: (id) => (/^[\w-]+$/.test(id) ? id : plainId(id)),
  nameLength: 128,
  groups: eachTurn(toMessages),
  finish: fitSequence,
};
