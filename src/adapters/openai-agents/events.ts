import type { AgentInputItem } from '@openai/agents';
import { toSmartString } from '@openai/agents/utils';
import type { Content, ContentBlock, SessionEvent } from '../../index.js';
import { type Fields, fieldsOf, isFields, stringOf } from '../../util/objects.js';
import { escapeKey } from '../shared/keys.js';
import { remainder } from '../shared/remainder.js';
import { digestOf } from '../shared/steps.js';

/** Marks this adapter's events. */
export const by = 'openai-agents';

/** The text and images. Anything else stays in the event's `rest`. */
export function contentOf(given: unknown): Content {
  if (typeof given === 'string') return given;
  return [given].flat().flatMap((part): ContentBlock[] => {
    const { text, refusal, image } = fieldsOf(part);
    const words = stringOf(text) ?? stringOf(refusal);
    if (words !== undefined) return [{ type: 'text', text: words }];
    return typeof image === 'string' ? [{ type: 'image', source: { type: 'url', url: image } }] : [];
  });
}

export function inputOf(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? '{}');
  } catch {
    return text;
  }
}

/** The event that shows an item as a message, if it is one. */
export function messageOf(item: AgentInputItem): SessionEvent | undefined {
  if (item.type === 'function_call')
    return { type: 'tool_use', id: item.callId, name: item.name, input: inputOf(item.arguments) };
  if (item.type === 'function_call_result')
    return { type: 'tool_result', id: item.callId, content: contentOf(item.output) };
  const { role, content } = fieldsOf(item);
  if (role === 'user') return { type: 'user_input', content: contentOf(content) };
  return role === 'assistant' ? { type: 'llm_response', content: contentOf(content) } : undefined;
}

export function itemEvent(item: AgentInputItem): SessionEvent {
  const shown = messageOf(item) ?? { type: 'openai-agents.item' };
  return { ...shown, by, rest: remainder(item, shown) };
}

/** One event for the whole new history, so that the calls that it keeps are not counted again. */
export function compactionEvent(items: AgentInputItem[]): SessionEvent {
  const messages = items.flatMap((item) => {
    const { type, id, name, input, content } = fieldsOf(messageOf(item));
    if (type === 'tool_use') return [{ role: 'assistant', content: [{ type, id, name, input }] }];
    if (type === 'tool_result') return [{ role: 'tool', tool_call_id: id, content }];
    return type ? [{ role: type === 'user_input' ? 'user' : 'assistant', content }] : [];
  });
  return { type: 'compaction', messages, by, rest: remainder(items, { messages }) };
}

/** A tool's output as the model is given it, which is as JSON but for bytes, in the form that `rebuild` takes. */
export function storable(output: unknown): unknown {
  function replace(this: Fields, key: string, value: unknown): unknown {
    if (this[key] instanceof Uint8Array) return remainder(this[key], undefined);
    if (!isFields(value) || !Object.keys(value).some((name) => name.startsWith('$'))) return value;
    return Object.fromEntries(Object.entries(value).map(([name, field]) => [escapeKey(name), field]));
  }
  try {
    return output === undefined ? undefined : JSON.parse(JSON.stringify(output, replace));
  } catch {
    // The tool has run, so its step must finish, though its output has a cycle or a BigInt.
    return toSmartString(output);
  }
}

/** Equal for values that differ only in the order of their keys. */
export function digest(value: unknown): string {
  return digestOf(remainder(value, undefined));
}
