import type { ContentBlock, SessionEvent } from '../../index.js';
import { countOf, type Fields, fieldsOf, stringOf } from '../../util/objects.js';
import { asBlocks, isContent } from '../shared/content.js';

/** A LangChain message as one of Baton's events. */
export interface Message {
  id: string | undefined;
  event: SessionEvent;
}

const KINDS = new Map([
  ['human', 'user_input'],
  ['user', 'user_input'],
  ['ai', 'llm_response'],
  ['assistant', 'llm_response'],
  ['tool', 'tool_result'],
  ['system', 'context'],
]);

/** Reads a serialised message, or where `plain` allows it one written as `{ role, content }`. */
export function messageOf(value: Fields, plain: boolean): Message | undefined {
  const serialised = value.lc === 1 && Array.isArray(value.id);
  if (!serialised && !plain) return undefined;
  const fields = serialised ? fieldsOf(value.kwargs) : value;
  const role = serialised
    ? /^(\w+)Message(Chunk)?$/.exec(String((value.id as unknown[]).at(-1)))?.[1]
    : (value.role ?? value.type);
  const type = KINDS.get(stringOf(role)?.toLowerCase() ?? '');
  const { content } = fields;
  if (!type || !isContent(content)) return undefined;

  const event: SessionEvent = { type, content };
  if (type === 'tool_result') {
    event.id = stringOf(fields.tool_call_id) ?? '';
    if (fields.status === 'error') event.isError = true;
  } else if (type === 'llm_response') {
    const calls = callsOf(fields);
    const isCall = (block: ContentBlock): boolean => calls.some(({ id }) => id === block.id);
    if (calls.length > 0) event.content = [...asBlocks(content).filter((block) => !isCall(block)), ...calls];
    const { model_name: name, model } = fieldsOf(fields.response_metadata);
    event.model = stringOf(name ?? model);
    const usage = fieldsOf(fields.usage_metadata);
    if (fields.usage_metadata)
      event.usage = { input: countOf(usage.input_tokens), output: countOf(usage.output_tokens) };
  }
  return { id: stringOf(fields.id), event };
}

function callsOf({ tool_calls: calls }: Fields): ContentBlock[] {
  return (Array.isArray(calls) ? calls : [])
    .map(fieldsOf)
    .filter(({ id, name }) => typeof id === 'string' && typeof name === 'string')
    .map(({ id, name, args }) => ({ type: 'tool_use', id, name, input: args }));
}

/** The same for every form that one message takes on its way into the state. */
export function wordsOf({ type, id, content }: SessionEvent): string {
  return JSON.stringify([type, id, content]);
}
