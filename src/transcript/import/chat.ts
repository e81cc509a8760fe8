import type { ContentBlock, SessionEvent } from '../../model/events.js';
import { type Fields, fieldsOf, isFields, stringOf } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import { blocksOf, callBlock, contentOf, type Format } from './format.js';

const ROLES = ['system', 'developer', 'user', 'assistant', 'tool', 'function'];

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

function map(message: Fields): SessionEvent[] {
  const { content } = message;
  const role = stringOf(message.role)?.trim().toLowerCase() ?? '';
  if (!ROLES.includes(role)) throw invalid('role', `expected one of ${ROLES.join(', ')}`);
  if (role === 'tool' || role === 'function') return resultsOf(message, role);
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
  createMapper: () => map,
};
