import { type ContentBlock, type SessionEvent, textOf } from '../../model/events.js';
import { defined, type Fields, fieldsOf, isFields, stringOf } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import { blocksOf, callBlock, contentOf, countOf, type Format, growth, type Usage } from './format.js';

const LINE_TYPES = ['session_meta', 'response_item', 'event_msg', 'turn_context', 'compacted'];
/** What the program itself writes as the user. */
const INJECTED = /^(?:<environment_context>|<user_instructions>|# AGENTS\.md instructions)/;

function payloadOf(head: Fields[], type: string): Fields {
  return fieldsOf(head.find((record) => record.type === type)?.payload);
}

/** A shell tool's output is JSON with an exit code, or text that opens with one. */
function hasFailed(output: unknown): boolean {
  if (typeof output !== 'string') return false;
  if (output.startsWith('{')) return /"metadata":\s*\{\s*"exit_code":\s*-?[1-9]/.test(output);
  const header = output.slice(0, 300).split('\nOutput:')[0] ?? '';
  return /^(?:Exit code:|Process exited with code) -?[1-9]/m.test(header);
}

function compaction({ message, replacement_history: history }: Fields): SessionEvent {
  const kept = (Array.isArray(history) ? history : [])
    .map(fieldsOf)
    .filter(({ role }) => role === 'user' || role === 'assistant')
    .map(({ role, content }) => ({ role, content: contentOf(content) }));
  if (kept.length > 0) return { type: 'compaction', messages: kept };
  return { type: 'compaction', messages: message ? [{ role: 'user', content: message }] : undefined };
}

class Mapper {
  private model: string | undefined;
  private counted: Usage | undefined;

  map(record: Fields): SessionEvent[] {
    if (typeof record.type !== 'string') throw invalid('type', 'expected a string');
    const { type, ...fields } = this.event(record.type, fieldsOf(record.payload)) ?? { type: `codex.${record.type}` };
    return [defined({ type, ts: stringOf(record.timestamp), ...fields })];
  }

  private event(type: string, payload: Fields): SessionEvent | undefined {
    if (type === 'turn_context') this.model = stringOf(payload.model) ?? this.model;
    if (type === 'response_item') return this.item(payload);
    if (type === 'compacted') return compaction(payload);
    if (type !== 'event_msg') return undefined;
    // The other messages echo the items.
    if (payload.type === 'error') return { type: 'error', message: stringOf(payload.message) };
    return payload.type === 'token_count' ? this.usage(fieldsOf(payload.info).total_token_usage) : undefined;
  }

  private item(item: Fields): SessionEvent | undefined {
    const { type, call_id: id, role } = item;
    if (typeof id === 'string') {
      if (String(type).endsWith('_output')) {
        return { type: 'tool_result', id, content: contentOf(item.output), isError: hasFailed(item.output) };
      }
      return this.response([callBlock(id, item.name ?? type, item.arguments ?? item.input ?? item.action)]);
    }
    if (type === 'reasoning') return this.response([{ type: 'reasoning', summary: textOf(blocksOf(item.summary)) }]);
    if (type !== 'message') return undefined;
    const content = blocksOf(item.content);
    if (role === 'assistant') return this.response(content);
    if (role === 'user' && !INJECTED.test(textOf(content))) return { type: 'user_input', content };
    return { type: 'context', role, content };
  }

  private response(content: ContentBlock[]): SessionEvent {
    return { type: 'llm_response', content, model: this.model };
  }

  /** Totals are cumulative and have lines of their own, so what they gain is a response without content. */
  private usage(totals: unknown): SessionEvent | undefined {
    if (!isFields(totals)) return undefined;
    const total = {
      input: countOf(totals.input_tokens),
      output: countOf(totals.output_tokens),
      cacheRead: countOf(totals.cached_input_tokens),
      cacheWrite: 0,
    };
    // A total that falls has started again from zero.
    const usage = growth(total, this.counted && total.input >= this.counted.input ? this.counted : undefined);
    this.counted = total;
    return usage.input + usage.output > 0 ? { ...this.response([]), usage } : undefined;
  }
}

export const codex: Format = {
  name: 'codex',
  recognises: (record) => LINE_TYPES.includes(record.type as string) && isFields(record.payload),
  // A fork has two `session_meta` lines, and the first is its own.
  start: (head) =>
    defined({
      type: 'session_start',
      ts: stringOf(head[0]?.timestamp),
      id: stringOf(payloadOf(head, 'session_meta').id),
      model: stringOf(payloadOf(head, 'turn_context').model),
      provider: stringOf(payloadOf(head, 'session_meta').model_provider) ?? 'openai',
    }),
  createMapper: () => {
    const mapper = new Mapper();
    return (record) => mapper.map(record);
  },
};
