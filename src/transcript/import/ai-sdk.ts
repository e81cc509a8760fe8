import type { ContentBlock, SessionEvent } from '../../model/events.js';
import { defined, type Fields, fieldsOf, stringOf } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import { type Format, roleOf } from './format.js';

const ROLES = ['system', 'user', 'assistant', 'tool'];
/** Parts that the SDK does not give to a model. They stay in the record. */
const NOT_FOR_THE_MODEL = /^(?:data-|source$|source-(?:url|document)$|tool-approval-(?:request|response)$|custom$)/;
/** What only a `ModelMessage` has in its content. */
const MODEL_PART = /^tool-(?:call|result|approval-request|approval-response)$/;
const PROVIDER_FIELDS = ['tool_calls', 'tool_call_id', 'function_call'];

/** What a part adds to its message, and the result that follows the message. */
interface Reading {
  block?: ContentBlock;
  result?: SessionEvent;
}

function need(part: Fields, field: string, place: string): string {
  const value = part[field];
  if (typeof value !== 'string') throw invalid(`${place}.${field}`, 'expected a string');
  return value;
}

function callOf(part: Fields, name: string, place: string): ContentBlock {
  return defined({
    type: 'tool_use',
    id: need(part, 'toolCallId', place),
    name,
    input: part.input ?? part.rawInput ?? part.args,
    providerExecuted: part.providerExecuted,
    providerOptions: part.callProviderMetadata ?? part.providerOptions,
  });
}

const resultOf = (id: unknown, content: unknown, isError = false): SessionEvent =>
  defined({ type: 'tool_result', id, content, isError });
const denial = (id: unknown, reason: unknown): SessionEvent => ({ ...resultOf(id, reason, true), denied: true });

/** A `UIMessage` has a call and its outcome in one part. Version 4 has the outcome as `result`. */
function readTool(part: Fields, name: string, place: string): Reading {
  const { toolCallId: id, state } = part;
  if (state === 'input-streaming' || state === 'partial-call') return {};
  const block = callOf(part, name, place);
  const { approved, reason } = fieldsOf(part.approval);
  if (state === 'output-denied' || approved === false) return { block, result: denial(id, reason) };
  if (state === 'output-error') return { block, result: resultOf(id, part.errorText, true) };
  if (state === 'result') return { block, result: resultOf(id, part.result) };
  const isFinal = state === 'output-available' && part.preliminary !== true;
  return { block, result: isFinal ? resultOf(id, part.output) : undefined };
}

function readResult(part: Fields, place: string): SessionEvent {
  const id = need(part, 'toolCallId', place);
  if ('result' in part) return resultOf(id, part.result, part.isError === true);
  const { type, value, reason } = fieldsOf(part.output);
  if (type === 'execution-denied') return denial(id, reason);
  if (typeof type !== 'string' || value === undefined) return resultOf(id, part.output);
  return resultOf(id, value, type.startsWith('error-'));
}

function readPart(part: Fields, place: string): Reading {
  const type = need(part, 'type', place);
  const providerOptions = part.providerOptions ?? part.providerMetadata;
  if (type === 'text' || type === 'reasoning') {
    return { block: defined({ type, text: stringOf(part.reasoning) ?? need(part, 'text', place), providerOptions }) };
  }
  if (['image', 'file', 'reasoning-file', 'redacted-reasoning'].includes(type)) return { block: { ...part, type } };
  if (NOT_FOR_THE_MODEL.test(type)) return {};
  if (type === 'tool-invocation' && 'toolInvocation' in part) {
    const call = fieldsOf(part.toolInvocation);
    return readTool(call, need(call, 'toolName', place), place);
  }
  if (type === 'dynamic-tool') return readTool(part, need(part, 'toolName', place), place);
  // Before the types of a `ModelMessage`, since a tool may be called `call` or `result`.
  if (type.startsWith('tool-') && 'state' in part) return readTool(part, type.slice('tool-'.length), place);
  if (type === 'tool-call') return { block: callOf(part, need(part, 'toolName', place), place) };
  if (type === 'tool-result') return { result: readResult(part, place) };
  throw invalid(`${place}.type`, "expected one of the AI SDK's, such as text, file or tool-<name> with a state");
}

function partsOf({ parts, content, toolInvocations }: Fields): [field: string, parts: unknown[]] {
  if (Array.isArray(parts) && (parts.length > 0 || content === undefined)) return ['parts', parts];
  if (Array.isArray(content)) return ['content', content];
  if (typeof content !== 'string') throw invalid('parts', 'expected a list, or else content');
  const calls = Array.isArray(toolInvocations) ? toolInvocations : [];
  const said = content === '' ? [] : [{ type: 'text', text: content }];
  return ['content', [...calls.map((toolInvocation) => ({ type: 'tool-invocation', toolInvocation })), ...said]];
}

/** A `UIMessage` or a `ModelMessage` as events. An assistant's has one response for each of its steps. */
export function aiSdkEvents(message: Fields): SessionEvent[] {
  const role = roleOf(message, ROLES);
  const said =
    role === 'system' ? { type: 'context', role } : { type: role === 'assistant' ? 'llm_response' : 'user_input' };
  if (hasProviderCall(message)) throw invalid('content', "expected the AI SDK's parts, as in the messages before");
  const [field, parts] = partsOf(message);
  if (role === 'tool' && typeof message.content === 'string') throw invalid('content', 'expected a list of results');
  if (role !== 'assistant' && field === 'content' && typeof message.content === 'string')
    return [{ ...said, content: message.content }];
  const events: SessionEvent[] = [];
  const [blocks, results]: [ContentBlock[], SessionEvent[]] = [[], []];
  const endStep = (): void => {
    if (blocks.length > 0) events.push({ ...said, content: blocks.splice(0) });
    for (const result of results.splice(0)) events.push(result);
  };
  const marksSteps = parts.some((part) => fieldsOf(part).type === 'step-start');
  for (const [at, part] of parts.map(fieldsOf).entries()) {
    const { block, result }: Reading = part.type === 'step-start' ? {} : readPart(part, `${field}[${at}]`);
    // Where no part marks the steps, text after a result is of the next one.
    if (part.type === 'step-start' || (!marksSteps && block?.type === 'text' && results.length > 0)) endStep();
    if (block) blocks.push(block);
    if (result) results.push(result);
  }
  endStep();
  return events.length > 0 ? events : [{ type: 'ai-sdk.message' }];
}

function isModelPart({ type, text, image, mediaType }: Fields): boolean {
  if (type === 'reasoning') return typeof text === 'string';
  return type === 'image'
    ? image !== undefined
    : type === 'file'
      ? mediaType !== undefined
      : MODEL_PART.test(String(type));
}

/** Whether the message has a call or a result in the form of OpenAI or Anthropic. */
export function hasProviderCall({ content, ...fields }: Fields): boolean {
  const isBlock = (part: unknown): boolean => /^tool_(?:use|result)$/.test(String(fieldsOf(part).type));
  return PROVIDER_FIELDS.some((field) => fields[field] != null) || (Array.isArray(content) && content.some(isBlock));
}

function recognises(message: Fields): boolean {
  const { role, parts, content, toolInvocations } = message;
  if (typeof role !== 'string' || 'type' in message || hasProviderCall(message)) return false;
  if (Array.isArray(parts) && parts.some((part) => 'type' in fieldsOf(part))) return true;
  return Array.isArray(toolInvocations) || (Array.isArray(content) && content.map(fieldsOf).some(isModelPart));
}

export const aiSdk: Format = { name: 'ai-sdk', recognises, createMapper: () => aiSdkEvents };
