import { randomUUID } from 'node:crypto';
import { ToolMessage } from '@langchain/core/messages';
import type { ToolCall, Turn } from '../../../index.js';
import { fieldsOf } from '../../../util/objects.js';
import { INTERRUPTED_RESULT } from '../../shared/steps.js';
import { RESTATED } from '../logged.js';
import { lastCallsIn } from './interrupts.js';

/** The calls at the end of a state's messages that have no result. */
export function unansweredCallsIn(state: unknown): ToolCall[] {
  const { messages } = fieldsOf(state);
  if (!Array.isArray(messages)) return [];
  const last = messages.findLastIndex((message) => !ToolMessage.isInstance(message));
  const answered = messages.slice(last + 1).map((message: ToolMessage) => message.tool_call_id);
  return lastCallsIn({ messages: [messages[last]] }).filter(({ id }) => id !== undefined && !answered.includes(id));
}

/** Results for the calls that a stopped or failed turn left in the state, without which no provider takes it. */
export async function resultsForUnanswered(turn: Turn, state: unknown): Promise<ToolMessage[]> {
  const unanswered = unansweredCallsIn(state);
  if (unanswered.length === 0) return [];
  // The conversation knows which finished, never started or were cut off. It may have given them other ids.
  const { messages } = await turn.messages({ format: 'openai' });
  const from = messages.findLastIndex((message) => 'tool_calls' in message);
  const logged = [fieldsOf(messages[from]).tool_calls].flat().map(fieldsOf);
  const results = messages.slice(from + 1).map(fieldsOf);
  const all = lastCallsIn(state);
  return unanswered.map(({ id = '', name }) => {
    const call = logged[all.findIndex((each) => each.id === id)];
    const result = fieldsOf(call?.function).name === name && results.find((each) => each.tool_call_id === call?.id);
    const content = result ? (result.content as ToolMessage['content']) : INTERRUPTED_RESULT;
    return new ToolMessage({ id: RESTATED + randomUUID(), tool_call_id: id, name, content });
  });
}
