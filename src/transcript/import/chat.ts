import type { ContentBlock, SessionEvent } from '../../model/events.js';
import { type Fields, fieldsOf, isFields } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import { aiSdk, aiSdkEvents } from './ai-sdk.js';
import { blocksOf, callBlock, contentOf, type Format, roleOf } from './format.js';

const ROLES = ['system', 'developer', 'user', 'assistant', 'tool', 'function'];
const INSTEAD_OF_CONTENT = ['tool_calls', 'function_call', 'refusal', 'audio'];

function callsOf({ tool_calls: calls, function_call: single }: Fields): ContentBlock[] {
  // The form that came before tools has no ids: its result names the function.
  if (isFields(single)) return [callBlock(single.name, single.name, single.arguments)];
  if (calls === undefined || calls === null) return [];
  if (!Array.isArray(calls)) throw invalid('tool_calls', 'expected a list');
  return calls.map(fieldsOf).map((call, index) => {
    if (typeof call.id !== 'string') throw invalid(`tool_calls[${index}].id`, 'expected a string');
    const { name, arguments: text, input } = fieldsOf(call.function ?? call.custom);
    return callBlock(call.id, name, text ?? input);
  });
}

function resultsOf(message: Fields, role: string): SessionEvent[] {
  const { tool_call_ids: listed } = message;
  const single = role === 'function' ? message.name : message.tool_call_id;
  const ids: unknown[] = Array.isArray(listed) && listed.length > 0 ? listed : [single];
  if (typeof ids[0] !== 'string') throw invalid('tool_call_id', 'expected a string');
  return ids.map((id) => ({ type: 'tool_result', id, content: contentOf(message.content), isError: false }));
}

/** Other programs' messages have a role too. One whose words lie elsewhere must not be read as saying nothing. */
function requireContent(message: Fields, role: string): void {
  const { content } = message;
  if (content === undefined || content === null) {
    const saysOtherwise = role === 'assistant' && INSTEAD_OF_CONTENT.some((field) => message[field] != null);
    const isEmpty = content === null && role === 'assistant' && !('parts' in message);
    if (!saysOtherwise && !isEmpty) throw invalid('content', 'expected a string or a list of parts');
    return;
  }
  for (const [at, part] of [content].flat().entries()) {
    if (isFields(part) && typeof part.type !== 'string' && typeof part.text !== 'string') {
      throw invalid(Array.isArray(content) ? `content[${at}]` : 'content', 'expected a type or a text');
    }
  }
}

/** A message of OpenAI's or Anthropic's as events. */
export function chatEvents(message: Fields): SessionEvent[] {
  const { content } = message;
  const role = roleOf(message, ROLES);
  if (role === 'tool' || role === 'function') return resultsOf(message, role);
  requireContent(message, role);
  if (role === 'assistant') {
    return [{ type: 'llm_response', content: [...blocksOf(content ?? message.refusal), ...callsOf(message)] }];
  }
  if (role !== 'user') return [{ type: 'context', role, content: contentOf(content) }];

  // Anthropic's message lists carry their results inside user messages.
  const blocks = Array.isArray(content) ? blocksOf(content) : [];
  const results = blocks
    .filter((block) => block.type === 'tool_result')
    .map((block) => ({
      type: 'tool_result',
      id: block.tool_use_id,
      content: contentOf(block.content),
      isError: block.is_error === true,
    }));
  if (results.length === 0) return [{ type: 'user_input', content: contentOf(content) }];
  const rest = blocks.filter((block) => block.type !== 'tool_result');
  return rest.length > 0 ? [...results, { type: 'user_input', content: rest }] : results;
}

export const chat: Format = {
  name: 'chat',
  recognises: (record) => typeof record.role === 'string' && !('type' in record),
  // The AI SDK's plain messages look the same, and its first call may come after the records that decide.
  createMapper: () => (message) => (aiSdk.recognises(message, []) ? aiSdkEvents(message) : chatEvents(message)),
};
