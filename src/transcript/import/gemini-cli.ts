import { type ContentBlock, type SessionEvent, textOf } from '../../model/events.js';
import { defined, type Fields, fieldsOf, isFields, stringOf } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import { countOf, type Format, fingerprint, Recent, ResponseTally, roleOf, type Usage } from './format.js';

/** Commands that the model is not given, and what the program writes as the user. */
const NOT_A_PROMPT = /^\s*(?:[/?]|<session_context>|<hook_context>|This is the Gemini CLI\. We are setting up)/;
/** What it writes as the model, in reply to its own setup. */
const SETUP_REPLY = 'Got it. Thanks for the context!';
const PART_FIELDS = ['text', 'functionCall', 'functionResponse', 'inlineData', 'fileData'];
const TYPES: unknown[] = ['user', 'gemini', 'info', 'warning', 'error'];
const CHANGES = ['$set', '$patch', '$rewindTo'];

export const listOf = (value: unknown): Fields[] => (Array.isArray(value) ? value.map(fieldsOf) : []);

/** Content is a string, a part, or a list of either. */
function partsOf(content: unknown): Fields[] {
  return [content ?? []].flat().map((part) => (typeof part === 'string' ? { text: part } : fieldsOf(part)));
}

/** A call of the API may have no id. Its response then names the function. */
function callOf({ id, name, args }: Fields): ContentBlock {
  return { type: 'tool_use', id: stringOf(id ?? name) ?? 'unknown', name, input: args };
}

function blocksOf(parts: Fields[]): ContentBlock[] {
  return parts.flatMap((part): ContentBlock[] => {
    const { text, thought, functionCall, inlineData, fileData } = part;
    if (typeof text === 'string') return text === '' ? [] : [{ type: thought ? 'reasoning' : 'text', text }];
    if (isFields(functionCall)) return [callOf(functionCall)];
    const { mimeType: mediaType, data, fileUri: url } = fieldsOf(inlineData ?? fileData);
    if (data ?? url) return [defined({ type: 'file', mediaType, data, url })];
    const isData = Object.keys(part).some((field) => field !== 'functionResponse' && field !== 'thoughtSignature');
    return isData && !part.functionResponse ? [{ type: 'text', text: JSON.stringify(part) }] : [];
  });
}

function resultOf({ id, name, response }: Fields): SessionEvent {
  const { output, error } = fieldsOf(response);
  const content = error ?? output ?? response;
  return defined({ type: 'tool_result', id: stringOf(id ?? name) ?? 'unknown', content, isError: error !== undefined });
}

/** The result that a recorded call holds: a response, with any files beside it. */
function recordedResult({ id, name, result, status }: Fields): SessionEvent[] {
  const parts = partsOf(result);
  if (parts.length === 0) return [];
  const response = parts.find((part) => isFields(part.functionResponse))?.functionResponse;
  const event = resultOf({ ...fieldsOf(response), id, name });
  const others = blocksOf(parts);
  const { content } = event;
  const text = response ? [{ type: 'text', text: stringOf(content) ?? JSON.stringify(content ?? null) }] : [];
  const isError = event.isError === true || status === 'error' || status === 'cancelled';
  return [defined({ ...event, content: others.length > 0 ? [...text, ...others] : content, isError })];
}

function userEvents(parts: Fields[]): SessionEvent[] {
  const results = parts.flatMap(({ functionResponse }) =>
    isFields(functionResponse) ? resultOf(functionResponse) : [],
  );
  const content = blocksOf(parts);
  if (content.length === 0) return results;
  const said = NOT_A_PROMPT.test(textOf(content)) ? { type: 'context', role: 'user' } : { type: 'user_input' };
  return [...results, { ...said, content }];
}

function modelEvents(message: Fields, parts: Fields[]): SessionEvent[] {
  if (parts[0]?.text === SETUP_REPLY) return [{ type: 'context', role: 'assistant', content: SETUP_REPLY }];
  const calls = listOf(message.toolCalls);
  const thoughts = listOf(message.thoughts).map(({ subject, description }) => ({
    type: 'reasoning',
    text: [subject, description].filter(Boolean).join('\n'),
  }));
  // Newer versions have the thoughts and the calls among the parts as well.
  const content = [
    ...(parts.some((part) => part.thought) ? [] : thoughts),
    ...blocksOf(parts),
    ...(parts.some((part) => part.functionCall) ? [] : calls.map(callOf)),
  ];
  return [defined({ type: 'llm_response', content, model: stringOf(message.model) }), ...calls.flatMap(recordedResult)];
}

/** What a recorded message says, or one in the API's form, as `/chat save` writes them. */
export function geminiEvents(message: Fields): SessionEvent[] {
  const { type, role } = message;
  const parts = partsOf(message.parts ?? message.content);
  if ((type ?? role) === 'user') return userEvents(parts);
  if (type === 'gemini' || role === 'model') return modelEvents(message, parts);
  return type === 'error' ? [{ type: 'error', message: textOf(blocksOf(parts)) }] : [];
}

/** Thoughts are billed as output, and the prompts of tools as input. */
function usageOf({ input, output, cached, thoughts, tool }: Fields): Usage {
  return {
    input: countOf(input) + countOf(tool),
    output: countOf(output) + countOf(thoughts),
    cacheRead: countOf(cached),
    cacheWrite: 0,
  };
}

const isHeader = (record: Fields): boolean =>
  typeof record.sessionId === 'string' && typeof record.projectHash === 'string';

/** A message is written again whenever it gains something. Its events hold only what is new. */
class Mapper {
  private readonly tally = new ResponseTally();
  private readonly shown = new Recent<true>();

  map(record: Fields): SessionEvent[] {
    const change = CHANGES.find((key) => key in record);
    if (change || isHeader(record)) {
      const events = listOf(fieldsOf(record.$set ?? record).messages).flatMap((message) => this.newIn(message));
      return events.length > 0 ? events : [{ type: `gemini-cli.${change?.slice(1) ?? 'session'}` }];
    }
    if ('role' in record) roleOf(record, ['user', 'model']);
    else if (!TYPES.includes(record.type)) throw invalid('type', `expected one of ${TYPES.join(', ')}`);
    if ('role' in record && !Array.isArray(record.parts)) throw invalid('parts', 'expected a list');
    const events = this.newIn(record);
    return events.length > 0 ? events : [{ type: `gemini-cli.${record.type ?? record.role}` }];
  }

  private newIn(message: Fields): SessionEvent[] {
    const { id, tokens, timestamp } = message;
    const isNew = (key: string): boolean => {
      const known = typeof id === 'string' && this.shown.get(key);
      this.shown.set(key, true);
      return !known;
    };
    return geminiEvents(message)
      .flatMap((event): SessionEvent[] => {
        if (event.type === 'tool_result')
          return isNew(`result ${event.id} ${fingerprint(event.content)}`) ? [event] : [];
        if (event.type !== 'llm_response') return isNew(`${id} ${fingerprint(event)}`) ? [event] : [];
        const content = (event.content as ContentBlock[]).filter((block) =>
          isNew(`${id} ${block.id ?? fingerprint(block)}`),
        );
        return [{ ...event, content, usage: isFields(tokens) ? this.tally.add(id, usageOf(tokens)) : undefined }];
      })
      .map(({ type, ...fields }) => defined({ type, ts: stringOf(timestamp), ...fields }));
  }
}

export const geminiCli: Format = {
  name: 'gemini-cli',
  recognises: (record) =>
    isHeader(record) ||
    record.type === 'gemini' ||
    ((record.role === 'user' || record.role === 'model') &&
      !('type' in record) &&
      listOf(record.parts).some((part) => !('type' in part) && PART_FIELDS.some((field) => field in part))),
  start: (head) =>
    defined({
      type: 'session_start',
      ts: stringOf(head.find(isHeader)?.startTime),
      id: stringOf(head.find(isHeader)?.sessionId),
      model: head.map(({ model }) => stringOf(model)).find(Boolean),
      provider: 'google',
    }),
  createMapper: () => {
    const mapper = new Mapper();
    return (record) => mapper.map(record);
  },
};
