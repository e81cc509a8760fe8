import { type Content, type ContentBlock, type SessionEvent, textOf } from '../../model/events.js';
import { defined, type Fields, fieldsOf, isFields, stringOf } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import { OwnUsage } from './codex-usage.js';
import { blocksOf, callBlock, contentOf, type Format, refuseUnreadMessage, roleOf } from './format.js';

const LINE_TYPES = ['session_meta', 'response_item', 'event_msg', 'turn_context', 'compacted'];
/** What the program itself writes as the user, ahead of a prompt. */
const PREAMBLE = /^\s*(?:<(?:environment_context|user_instructions|recommended_plugins)>|# AGENTS\.md instructions)/;

/** A message may hold several preambles. One that also holds a prompt is the person's. */
export function isPreamble(content: Content): boolean {
  const [first = '', ...others] = typeof content === 'string' ? [content] : content.map((block) => textOf([block]));
  return PREAMBLE.test(first) && others.every((text) => PREAMBLE.test(text) || text.startsWith('<'));
}

/** Before September 2025 a rollout began with such a header, and its items had no line around them. */
const isOldHeader = (record: Fields): boolean =>
  !('type' in record) && typeof record.id === 'string' && typeof record.timestamp === 'string';

const isPrompt = ({ type, content }: Fields): boolean =>
  type === 'message' && Array.isArray(content) && fieldsOf(content[0]).type === 'input_text';

/** What another agent wrote to this one. Part of it may be encrypted. */
export function agentMessage({ type, content }: Fields): SessionEvent | undefined {
  const said = type === 'agent_message' ? blocksOf(content).filter((block) => block.type === 'text') : [];
  return said.length > 0 ? { type: 'user_input', content: said } : undefined;
}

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
    .map((item) => {
      const said = agentMessage(fieldsOf(item));
      return said ? { role: 'user', content: said.content } : fieldsOf(item);
    })
    .filter(({ role }) => role === 'user' || role === 'assistant')
    .map(({ role, content }) => ({ role, content: contentOf(content) }));
  if (kept.length > 0) return { type: 'compaction', messages: kept };
  return { type: 'compaction', messages: message ? [{ role: 'user', content: message }] : undefined };
}

class Mapper {
  private model: string | undefined;
  private readonly usage = new OwnUsage();

  map(record: Fields): SessionEvent[] {
    const kind = stringOf(record.type ?? record.record_type) ?? (isOldHeader(record) ? 'session_meta' : undefined);
    if (kind === undefined) throw invalid('type', 'expected a string');
    const { type, ...fields } = this.event(record) ?? { type: `codex.${kind}` };
    return [defined({ type, ts: stringOf(record.timestamp), ...fields })];
  }

  private event(record: Fields): SessionEvent | undefined {
    const { type, payload } = record;
    if (!isFields(payload)) return this.item(record);
    // Totals have lines of their own, so what they gain is a response without content.
    const usage = this.usage.add(record);
    if (usage) return { ...this.response([]), usage };
    if (type === 'turn_context') this.model = stringOf(payload.model) ?? this.model;
    if (type === 'response_item') return this.item(payload);
    if (type === 'compacted') return compaction(payload);
    // The other messages echo the items.
    const isError = type === 'event_msg' && payload.type === 'error';
    return isError ? { type: 'error', message: stringOf(payload.message) } : undefined;
  }

  private item(item: Fields): SessionEvent | undefined {
    const { type, call_id: id } = item;
    if (typeof id === 'string') {
      if (String(type).endsWith('_output')) {
        // Some old versions wrapped the output.
        const { content: output = item.output, success } = fieldsOf(item.output);
        return { type: 'tool_result', id, content: contentOf(output), isError: success === false || hasFailed(output) };
      }
      return this.response([callBlock(id, item.name ?? type, item.arguments ?? item.input ?? item.action)]);
    }
    if (type === 'reasoning') return this.response([{ type: 'reasoning', summary: textOf(blocksOf(item.summary)) }]);
    if (type !== 'message') {
      refuseUnreadMessage(item, 'message');
      return agentMessage(item);
    }
    const role = roleOf(item, ['system', 'developer', 'user', 'assistant']);
    const content = blocksOf(item.content);
    if (role === 'assistant') return this.response(content);
    if (role === 'user' && !isPreamble(content)) return { type: 'user_input', content };
    return { type: 'context', role, content };
  }

  private response(content: ContentBlock[]): SessionEvent {
    return { type: 'llm_response', content, model: this.model };
  }
}

export const codex: Format = {
  name: 'codex',
  recognises: (record, head) =>
    (LINE_TYPES.includes(record.type as string) && isFields(record.payload)) ||
    record.record_type === 'state' ||
    (record === head[0] && isOldHeader(record) && head.some(isPrompt)),
  // A fork has two `session_meta` lines, and the first is its own.
  start: (head) =>
    defined({
      type: 'session_start',
      ts: stringOf(head[0]?.timestamp),
      id: stringOf(payloadOf(head, 'session_meta').id ?? head[0]?.id),
      model: stringOf(payloadOf(head, 'turn_context').model),
      provider: stringOf(payloadOf(head, 'session_meta').model_provider) ?? 'openai',
    }),
  createMapper: () => {
    const mapper = new Mapper();
    return (record) => mapper.map(record);
  },
};
