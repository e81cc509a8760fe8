import type { Content, SessionEvent } from '../../index.js';
import { countOf, defined, type Fields, fieldsOf, stringOf } from '../../util/objects.js';
import { isContent } from '../shared/content.js';
import { callsOf, contentOf } from './blocks.js';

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
  ['developer', 'context'],
  // Its call has no id, so it answers none.
  ['function', 'context'],
]);

/** Reads a serialised message, or where `plain` allows it one written as `{ role, content }`. */
export function messageOf(value: Fields, plain: boolean): Message | undefined {
  const serialised = value.lc === 1 && Array.isArray(value.id);
  if (!serialised && !plain) return undefined;
  const fields = serialised ? fieldsOf(value.kwargs) : value;
  const type = serialised ? typeOfClass(value.id as unknown[], fields) : typeOfRole(value.role ?? value.type);
  const content = fields.content_blocks ?? fields.contentBlocks ?? fields.content ?? (fields.tool_calls && '');
  if (!type || !isContent(content)) return undefined;

  const details = type === 'llm_response' ? responseOf(fields, content) : type === 'tool_result' && resultOf(fields);
  return { id: stringOf(fields.id), event: defined({ type, content: contentOf(content, []), ...details }) };
}

/** Reads what a graph's input may have in place of a message: a text, or `[role, content]`. */
export function shorthandOf(value: unknown): Message | undefined {
  const [role, content] = Array.isArray(value) ? value : ['user', stringOf(value)];
  return messageOf({ role, content }, true);
}

const typeOfRole = (role: unknown): string | undefined => KINDS.get(stringOf(role)?.toLowerCase() ?? '');

function typeOfClass(path: unknown[], { role }: Fields): string | undefined {
  const kind = /^(\w+)Message(Chunk)?$/.exec(String(path.at(-1)))?.[1];
  return kind === 'Chat' ? (typeOfRole(role) ?? 'context') : typeOfRole(kind);
}

function resultOf({ tool_call_id: id, status, additional_kwargs: more }: Fields): Fields {
  // This is how LangChain's human-in-the-loop middleware signs what it writes in place of a call's result.
  const { lc_source: source, lc_data: data } = fieldsOf(more);
  const denied = source === 'hitl_interrupt_decision' && fieldsOf(data).decision === 'reject';
  return { id: stringOf(id) ?? '', isError: status === 'error' || undefined, denied: denied || undefined };
}

function responseOf(fields: Fields, content: Content): Fields {
  const { model_name: name, model, tokenUsage } = fieldsOf(fields.response_metadata);
  return {
    content: contentOf(content, callsOf(fields, content)),
    model: stringOf(name ?? model),
    usage: usageOf(fields.usage_metadata, tokenUsage),
  };
}

/** Models that predate `usage_metadata` have only `tokenUsage`. */
function usageOf(usage: unknown, tokenUsage: unknown): Fields | undefined {
  if (!usage && !tokenUsage) return undefined;
  const { promptTokens, completionTokens } = fieldsOf(tokenUsage);
  const { input_tokens: input, output_tokens: output, input_token_details: details } = fieldsOf(usage);
  return defined({
    input: countOf(input ?? promptTokens),
    output: countOf(output ?? completionTokens),
    cacheRead: countOf(fieldsOf(details).cache_read) || undefined,
    cacheWrite: countOf(fieldsOf(details).cache_creation) || undefined,
  });
}

/** The same for every form that one message takes on its way into the state. */
export function wordsOf({ type, id, content }: SessionEvent): string {
  return JSON.stringify([type, type === 'tool_result' ? id : undefined, content]);
}
