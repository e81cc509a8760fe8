import type { Content, ContentBlock } from '../../model/events.js';
import { fieldsOf, isFields, stringOf } from '../../util/objects.js';
import type { Turn } from './turns.js';
import type { AnthropicBlock, AnthropicMessage } from './types.js';

function imageBlock(url: string): ContentBlock {
  const inline = /^data:([^;,]+);base64,/.exec(url);
  if (!inline) return { type: 'image', source: { type: 'url', url } };
  return { type: 'image', source: { type: 'base64', media_type: inline[1], data: url.slice(inline[0].length) } };
}

/** The API refuses blank text, and reasoning that it did not sign. */
function convert(block: ContentBlock): ContentBlock[] {
  if (block.type === 'text') return /\S/.test(stringOf(block.text) ?? '') ? [block] : [];
  if (block.type === 'reasoning' || (block.type === 'thinking' && !block.signature)) return [];
  if (block.type !== 'image' && block.type !== 'image_url') return [block];
  const url = stringOf(fieldsOf(block.source ?? block.image_url).url);
  return [url === undefined ? block : imageBlock(url)];
}

function convertAll(content: Content): Content {
  return typeof content === 'string' ? content : content.flatMap(convert);
}

export function toAnthropic(turn: Turn): AnthropicMessage[] {
  const blocks = turn.blocks.flatMap((block): ContentBlock[] => {
    const call = turn.calls.get(block);
    if (!call) return convert(block);
    const { id, name, input } = call;
    return [{ type: 'tool_use', id, name, input: isFields(input) ? input : input == null ? {} : { input } }];
  });
  // A response that was cut off while thinking cannot be sent back.
  while (blocks.at(-1)?.type.endsWith('thinking')) blocks.pop();
  if (blocks.length === 0) return [];

  const role = turn.role === 'assistant' ? 'assistant' : 'user';
  const message: AnthropicMessage = { role, content: turn.text ?? (blocks as AnthropicBlock[]) };
  const results = turn.results.map(({ call, content, isError }) => ({
    type: 'tool_result',
    tool_use_id: call.id,
    content: convertAll(content),
    is_error: isError,
  }));
  return results.length > 0 ? [message, { role: 'user', content: results as AnthropicBlock[] }] : [message];
}
