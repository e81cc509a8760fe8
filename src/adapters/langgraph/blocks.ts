import type { Content, ContentBlock } from '../../index.js';
import { type Fields, fieldsOf, stringOf } from '../../util/objects.js';
import { asBlocks } from '../shared/content.js';

/** The blocks in which LangChain and its providers repeat a message's `tool_calls`. */
const CALL_BLOCKS = ['tool_use', 'tool_call', 'tool_call_chunk', 'functionCall', 'input_json_delta'];

/** A message's content in Anthropic's form, ending with its calls. */
export function contentOf(content: Content, calls: ContentBlock[]): Content {
  if (calls.length === 0) return typeof content === 'string' ? content : content.map(blockOf);
  const isCall = ({ type, id }: ContentBlock): boolean =>
    CALL_BLOCKS.includes(type) || calls.some((call) => call.id === id);
  return [
    ...asBlocks(content)
      .filter((block) => !isCall(block))
      .map(blockOf),
    ...calls,
  ];
}

/** `index` is left over from joining a stream's chunks. */
function blockOf({ index: _, ...block }: ContentBlock): ContentBlock {
  const { type, url, data } = block;
  const mediaType = block.mimeType ?? block.mime_type;
  if (type === 'text-plain' && typeof block.text === 'string') return { type: 'text', text: block.text };
  if (type !== 'image' && type !== 'file') return block;
  const kind = type === 'image' ? type : 'document';
  if (typeof url === 'string') return { type: kind, source: { type: 'url', url } };
  if (typeof data !== 'string' || typeof mediaType !== 'string') return block;
  return { type: kind, source: { type: 'base64', media_type: mediaType, data } };
}

/** A message's calls, which are in LangChain's form, in OpenAI's, or only among its blocks. */
export function callsOf({ tool_calls: given }: Fields, content: Content): ContentBlock[] {
  const listed = (Array.isArray(given) ? given : []).map(fieldsOf);
  const unlisted = asBlocks(content).filter(
    ({ type, id }) => type === 'tool_call' && !listed.some((call) => call.id === id),
  );
  return [...listed, ...unlisted].flatMap((call) => {
    const { id, name = fieldsOf(call.function).name, args = parsed(fieldsOf(call.function).arguments) } = call;
    return typeof id === 'string' && typeof name === 'string' ? [{ type: 'tool_use', id, name, input: args }] : [];
  });
}

function parsed(text: unknown): unknown {
  try {
    return JSON.parse(stringOf(text) ?? '');
  } catch {
    return text;
  }
}
