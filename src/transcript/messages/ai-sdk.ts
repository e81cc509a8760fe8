import type { ContentBlock } from '../../model/events.js';
import { defined, type Fields } from '../../util/objects.js';
import { providerCallsIn } from './ai-sdk-provider-calls.js';
import { convertBlocks, eachTurn, type Format, losesFields, NO_ERROR_TEXT, type Note } from './format.js';
import { isImage, type Part, providerOptionsOf } from './parts.js';
import { blocksIn, type Outcome, wordsOf } from './results.js';
import type { Turn } from './turns.js';
import type { AiSdkMessage, AiSdkOutput, AiSdkPart, JsonValue, ProviderOptions } from './types.js';

type OutputPart = Extract<AiSdkOutput, { type: 'content' }>['value'][number];

/** The options among a block's other fields. The rest of those are lost. */
export function carriedOptions(extra: Fields, note: Note, id?: string): ProviderOptions | undefined {
  const options = providerOptionsOf(extra);
  const carried = options ? ['providerOptions', 'providerMetadata'] : [];
  if (losesFields(extra, carried)) note('block_changed', id);
  return options;
}

/** The part, unless it is empty, or of a kind that the role cannot have. A file needs more than another API's id. */
export function toPart(
  part: Part | undefined,
  role: Turn['role'],
  note: Note,
): AiSdkPart<'text' | 'reasoning' | 'file'> | undefined {
  if (!part || (part.type === 'reasoning' && role !== 'assistant')) return undefined;
  if (part.type !== 'media') {
    // A provider may need back a part that has only its signature.
    if (part.text === '' && !(role === 'assistant' && providerOptionsOf(part.extra))) return undefined;
    return defined({ type: part.type, text: part.text, providerOptions: carriedOptions(part.extra, note) });
  }
  const { mediaType, filename, url, data = url } = part;
  if (data === undefined) return undefined;
  if (part.corrected) note('block_changed');
  return defined({ type: 'file', data, mediaType, filename, providerOptions: carriedOptions(part.extra, note) });
}

function outputPart(part: Part | undefined, note: Note): OutputPart | undefined {
  const converted = toPart(part, 'user', note);
  if (converted?.type !== 'file' || part?.type !== 'media') return converted as OutputPart | undefined;
  const { data, mediaType, filename, providerOptions } = converted;
  const isInline = part.url === undefined;
  const image = isInline ? { type: 'image-data', data, mediaType } : { type: 'image-url', url: data };
  const file = isInline ? { type: 'file-data', data, mediaType, filename } : { type: 'file-url', url: data, mediaType };
  return defined({ ...(isImage(part) ? image : file), providerOptions }) as OutputPart;
}

/** An error holds only text. */
export function errorText({ id, content }: Outcome, note: Note): string {
  const text = wordsOf(content);
  if (text.trim() === '' || blocksIn(content)?.some(({ type }) => type !== 'text')) note('block_changed', id);
  return text.trim() === '' ? NO_ERROR_TEXT : text;
}

function outputOf(outcome: Outcome, note: Note): AiSdkOutput {
  const { content, isError, denied } = outcome;
  if (denied) return defined({ type: 'execution-denied', reason: wordsOf(content) || undefined });
  const blocks = outcome.json ? undefined : blocksIn(content);
  const isJson = !blocks && typeof content !== 'string';
  if (isError && (!isJson || content == null)) return { type: 'error-text', value: errorText(outcome, note) };
  if (!blocks && !isJson) return { type: 'text', value: content as string };
  if (!blocks) return { type: isError ? 'error-json' : 'json', value: (content ?? null) as JsonValue };
  const value = convertBlocks(blocks, note, (part) => outputPart(part, note));
  return value.length > 0 ? { type: 'content', value } : { type: 'text', value: '' };
}

function assistantParts(turn: Turn, note: Note): AiSdkPart[] {
  const providerCalls = providerCallsIn(turn.blocks);
  return convertBlocks(turn.blocks, note, (part, block: ContentBlock): AiSdkPart | undefined => {
    const call = turn.calls.get(block);
    if (call) {
      const { id, name, input, extra } = call;
      const providerOptions = carriedOptions(extra, note, id);
      return defined({ type: 'tool-call', toolCallId: id, toolName: name, input: input ?? {}, providerOptions });
    }
    const ran = providerCalls.get(block);
    if (!ran) return toPart(part, 'assistant', note);
    const named = defined({ toolCallId: ran.id, toolName: ran.name, providerOptions: providerOptionsOf(block) });
    if (block === ran.call) return { type: 'tool-call', ...named, input: block.input ?? {}, providerExecuted: true };
    // The provider reads its own result back, so that stays JSON whatever it looks like.
    const { content, isError } = ran.outcome;
    const output = { type: isError ? 'error-json' : 'json', value: (content ?? null) as JsonValue } as const;
    return {
      type: 'tool-result',
      ...named,
      output: typeof content === 'string' ? outputOf(ran.outcome, note) : output,
    };
  });
}

function toMessages(turn: Turn, note: Note): AiSdkMessage[] {
  if (turn.role !== 'assistant') {
    const parts = convertBlocks(turn.blocks, note, (part) => toPart(part, 'user', note));
    if (parts.length === 0) return [];
    // Version 7 refuses a system message among the others.
    if (turn.role === 'system') note('message_changed');
    return [{ role: 'user', content: turn.text ?? (parts as AiSdkPart<'text' | 'file'>[]) }];
  }
  const parts = assistantParts(turn, note);
  // Anthropic and OpenAI both refuse reasoning that nothing follows.
  for (; parts.at(-1)?.type === 'reasoning'; parts.pop()) note('block_dropped');
  if (parts.length === 0) return [];
  const message: AiSdkMessage = { role: 'assistant', content: turn.text ?? parts };
  const results = turn.results.map((result): AiSdkPart<'tool-result'> => {
    const { id, name } = result.call;
    const providerOptions = carriedOptions(result.extra, note, id);
    return defined({
      type: 'tool-result',
      toolCallId: id,
      toolName: name,
      output: outputOf(result, note),
      providerOptions,
    });
  });
  return results.length > 0 ? [message, { role: 'tool', content: results }] : [message];
}

export const aiSdk: Format<AiSdkMessage> = { uniqueIn: 'message', groups: eachTurn(toMessages) };
