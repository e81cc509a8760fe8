import type { ContentBlock, SessionEvent } from '../../model/events.js';
import { defined, type Fields, fieldsOf, isFields, stringOf } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import { countOf, type Format, fingerprint, Recent, ResponseTally, refuseUnreadMessage, type Usage } from './format.js';

/** What the program itself writes as the user, ahead of the first prompt. */
const PREAMBLE = /^(?:Caveat: The messages below|<local-command-|<command-name>\/(?:clear|model|login)<)/;
/** The lines that are no message, each with a field that it has. */
const BOOKKEEPING = new Map([
  ['summary', 'leafUuid'],
  ['file-history-snapshot', 'messageId'],
  ['queue-operation', 'sessionId'],
  ['last-prompt', 'sessionId'],
  ['ai-title', 'sessionId'],
  ['custom-title', 'sessionId'],
  ['permission-mode', 'sessionId'],
  ['system', 'isSidechain'],
  ['attachment', 'isSidechain'],
  ['progress', 'isSidechain'],
]);
/** Those who write to a session from outside. Their messages are marked `isMeta`, and are conversation all the same. */
const OUTSIDE_SENDERS: unknown[] = ['channel', 'observer', 'observer-activity', 'peer', 'slack-ping', 'voice-call'];

/** Stands where rows are missing. A later row whose parent is unknown follows the row before it. */
export const ROW_GAP: SessionEvent = { type: 'claude-code.rows-missing' };

/** Whether Claude Code wrote the row, or the attachment, for the model alone. */
export function isMeta(row: Fields): boolean {
  return Boolean(row.isMeta) && !OUTSIDE_SENDERS.includes(fieldsOf(row.origin).kind);
}

/** What was typed while a tool ran. It is saved only as an attachment. */
export function queuedPrompt(row: Fields): string | unknown[] | undefined {
  const attachment = fieldsOf(row.attachment);
  const { type, prompt } = attachment;
  if (row.type !== 'attachment' || type !== 'queued_command' || isMeta(attachment)) return undefined;
  return typeof prompt === 'string' || Array.isArray(prompt) ? prompt : undefined;
}

function modelOf(row: Fields): string | undefined {
  const model = stringOf(fieldsOf(row.message).model);
  return model === '<synthetic>' ? undefined : model;
}

function userEvents(content: unknown): SessionEvent[] {
  if (!Array.isArray(content)) return [{ type: 'user_input', content }];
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
  return rest.length > 0 || events.length === 0 ? [...events, { type: 'user_input', content: rest }] : events;
}

/** What a row says, whatever came before it. */
export function rowEvents(row: Fields): SessionEvent[] {
  const { type, message } = row;
  const prompt = queuedPrompt(row);
  if (prompt !== undefined) return [{ type: 'user_input', content: prompt }];
  if (!isFields(message)) return [];
  if (type === 'user') return userEvents(message.content);
  if (type !== 'assistant') return [];
  const { content, stop_reason: stopReason } = message;
  if (row.isApiErrorMessage === true && Array.isArray(content)) {
    return [{ type: 'provider_error', message: stringOf(fieldsOf(content[0]).text) }];
  }
  return [{ type: 'llm_response', content, model: modelOf(row), stopReason: stringOf(stopReason) }];
}

class Mapper {
  private readonly tally = new ResponseTally();
  private readonly written = new Recent<string>();
  private readonly seen = new Recent<true>();
  /** A sub-agent's own file is all sidechain: only lines that differ from the first are asides. */
  private mainIsSidechain: boolean | undefined;
  private prompted = false;

  /** Format 1 left lines out without a sign, so it is a parent that the file itself lacks which is marked. */
  map(row: Fields): SessionEvent[] {
    const events = this.eventsOf(row);
    const { uuid, parentUuid } = row;
    const parentUnseen = stringOf(parentUuid) && !this.seen.get(parentUuid as string);
    if (typeof uuid === 'string') this.seen.set(uuid, true);
    return parentUnseen ? events.map((event) => ({ ...event, parentUnseen })) : events;
  }

  private eventsOf(row: Fields): SessionEvent[] {
    if (typeof row.type !== 'string') throw invalid('type', 'expected a string');
    const ts = stringOf(row.timestamp);
    const { message } = row;
    if ((row.type === 'user' || row.type === 'assistant') && isFields(message) && !('content' in message)) {
      throw invalid('message.content', 'expected a string or a list of blocks');
    }
    const events = rowEvents(row);
    if (events.length === 0) refuseUnreadMessage(fieldsOf(message), 'user or assistant');
    if (events.length === 0 || this.isCopy(row)) return [defined({ type: `claude-code.${row.type}`, ts })];
    this.mainIsSidechain ??= row.isSidechain === true;
    const sidechain = (row.isSidechain === true && !this.mainIsSidechain) || undefined;
    return events.map((event) => {
      const { type, ...fields } = this.inContext(event, row, sidechain);
      return defined({ type, ts, ...fields, sidechain });
    });
  }

  /** A resume may write earlier rows again. They are shown and counted once. */
  private isCopy({ uuid, message, attachment }: Fields): boolean {
    if (typeof uuid !== 'string') return false;
    const [earlier, content] = [this.written.get(uuid), fingerprint(fieldsOf(message).content ?? attachment)];
    this.written.set(uuid, content);
    return earlier === content;
  }

  private inContext(event: SessionEvent, row: Fields, sidechain: true | undefined): SessionEvent {
    const { type, content } = event;
    if (type === 'llm_response') return { ...event, usage: this.newUsage(row) };
    if (type !== 'user_input') return event;
    if (row.isCompactSummary === true) {
      // A sub-agent's summary must not replace the main conversation.
      return sidechain ? { type: 'compaction' } : { type: 'compaction', messages: [{ role: 'user', content }] };
    }
    const isPreamble = !this.prompted && typeof content === 'string' && PREAMBLE.test(content);
    if (isPreamble || isMeta(row)) return { type: 'context', role: 'user', content };
    this.prompted = true;
    return event;
  }

  private newUsage({ message, forkedFrom }: Fields): Usage | undefined {
    const { id, usage } = fieldsOf(message);
    // A fork begins with its parent's rows, which the parent has paid for.
    if (!isFields(usage) || isFields(forkedFrom)) return undefined;
    return this.tally.add(id, {
      input: countOf(usage.input_tokens),
      output: countOf(usage.output_tokens),
      cacheRead: countOf(usage.cache_read_input_tokens),
      cacheWrite: countOf(usage.cache_creation_input_tokens),
    });
  }
}

function recognises(row: Fields): boolean {
  if ('ts' in row) return false;
  const message = fieldsOf(row.message);
  if (row.type === 'user' || row.type === 'assistant') {
    return 'content' in message && (message.role === row.type || 'uuid' in row || 'sessionId' in row);
  }
  const field = BOOKKEEPING.get(row.type as string);
  return field !== undefined && field in row;
}

export const claudeCode: Format = {
  name: 'claude-code',
  recognises,
  gap: ROW_GAP,
  start: (head) =>
    defined({
      type: 'session_start',
      ts: head.map((row) => stringOf(row.timestamp)).find(Boolean),
      id: head.map((row) => stringOf(row.sessionId)).find(Boolean),
      model: head.map(modelOf).find(Boolean),
      provider: 'anthropic',
    }),
  createMapper: () => {
    const mapper = new Mapper();
    return (row) => mapper.map(row);
  },
};
