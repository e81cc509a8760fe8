import { type ContentBlock, isKnownType, type SessionEvent } from '../../model/events.js';
import { defined, type Fields, fieldsOf, isFields, stringOf } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import { countOf, type Format, growth, type Usage } from './format.js';

/** The lines of one response lie close together, so only recent responses need remembering. */
const REMEMBERED_RESPONSES = 1024;
/** What the program itself writes as the user, ahead of the first prompt. */
const PREAMBLE = /^(?:Caveat: |<local-command-|<command-name>\/(?:clear|model|login)<)/;
const OWN_FIELDS = ['uuid', 'sessionId', 'leafUuid', 'messageId'];

function modelOf(record: Fields): string | undefined {
  const model = stringOf(fieldsOf(record.message).model);
  return model === '<synthetic>' ? undefined : model;
}

class Mapper {
  private readonly counted = new Map<unknown, Usage>();
  /** A sub-agent's own file is all sidechain: only lines that differ from the first are asides. */
  private mainIsSidechain: boolean | undefined;
  private prompted = false;

  map(record: Fields): SessionEvent[] {
    const { type, message } = record;
    if (typeof type !== 'string') throw invalid('type', 'expected a string');
    const ts = stringOf(record.timestamp);
    if ((type !== 'user' && type !== 'assistant') || !isFields(message)) {
      return [defined({ type: `claude-code.${type}`, ts })];
    }
    this.mainIsSidechain ??= record.isSidechain === true;
    const sidechain = (record.isSidechain === true && !this.mainIsSidechain) || undefined;
    const events = type === 'user' ? this.user(record, message.content) : [this.assistant(record, message)];
    return events.map(({ type: kind, ...fields }) => defined({ type: kind, ts, ...fields, sidechain }));
  }

  private user(record: Fields, content: unknown): SessionEvent[] {
    if (record.isCompactSummary === true) {
      // A sub-agent's summary must not replace the main conversation.
      const isAside = record.isSidechain === true && !this.mainIsSidechain;
      return [isAside ? { type: 'compaction' } : { type: 'compaction', messages: [{ role: 'user', content }] }];
    }
    if (!Array.isArray(content)) return [this.input(content)];
    const isResult = (block: unknown): boolean => fieldsOf(block).type === 'tool_result';
    const events = content.filter(isResult).map(
      (block: ContentBlock): SessionEvent => ({
        type: 'tool_result',
        id: block.tool_use_id,
        content: block.content,
        isError: block.is_error === true,
      }),
    );
    const rest = content.filter((block) => !isResult(block));
    return rest.length > 0 || events.length === 0 ? [...events, this.input(rest)] : events;
  }

  private input(content: unknown): SessionEvent {
    if (!this.prompted && typeof content === 'string' && PREAMBLE.test(content)) {
      return { type: 'context', role: 'user', content };
    }
    this.prompted = true;
    return { type: 'user_input', content };
  }

  private assistant(record: Fields, message: Fields): SessionEvent {
    if (record.isApiErrorMessage === true && Array.isArray(message.content)) {
      return { type: 'provider_error', message: stringOf(fieldsOf(message.content[0]).text) };
    }
    return {
      type: 'llm_response',
      content: message.content,
      model: modelOf(record),
      stopReason: stringOf(message.stop_reason),
      usage: isFields(message.usage) ? this.newUsage(message.id, message.usage) : undefined,
    };
  }

  /** Every line of a response repeats its usage so far. */
  private newUsage(id: unknown, usage: Fields): Usage {
    const total = {
      input: countOf(usage.input_tokens),
      output: countOf(usage.output_tokens),
      cacheRead: countOf(usage.cache_read_input_tokens),
      cacheWrite: countOf(usage.cache_creation_input_tokens),
    };
    if (typeof id !== 'string') return total;
    const counted = this.counted.get(id);
    const gain = growth(total, counted);
    for (const key of Object.keys(total) as (keyof Usage)[]) total[key] = gain[key] + (counted?.[key] ?? 0);
    this.counted.set(id, total);
    if (this.counted.size > REMEMBERED_RESPONSES) this.counted.delete(this.counted.keys().next().value);
    return gain;
  }
}

export const claudeCode: Format = {
  name: 'claude-code',
  recognises: (record) =>
    typeof record.type === 'string' &&
    !isKnownType(record.type) &&
    !('ts' in record) &&
    (OWN_FIELDS.some((field) => field in record) || 'role' in fieldsOf(record.message)),
  start: (head) =>
    defined({
      type: 'session_start',
      ts: head.map((record) => stringOf(record.timestamp)).find(Boolean),
      id: head.map((record) => stringOf(record.sessionId)).find(Boolean),
      model: head.map(modelOf).find(Boolean),
      provider: 'anthropic',
    }),
  createMapper: () => {
    const mapper = new Mapper();
    return (record) => mapper.map(record);
  },
};
