import type { ContentBlock } from '../../model/events.js';
import { defined } from '../../util/objects.js';
import { convertBlocks, eachTurn, type Format, losesFields, NO_ERROR_TEXT, type Note } from './format.js';
import { plainId } from './ids.js';
import { ANY_IMAGE, decodedText, isImage, isWebUrl, type Media, type Part, urlOf } from './parts.js';
import { asText, blocksIn } from './results.js';
import type { Result, Turn } from './turns.js';
import type { OpenAIContentPart, OpenAIMessage } from './types.js';

const MAX_CALLS = 128;
const MAX_ID_LENGTH = 40;
const IMAGE_TYPES = ['image/jpeg', 'image/png', 'image/gif', 'image/webp'];
const AUDIO_FORMATS = new Map([
  ['audio/wav', 'wav'],
  ['audio/x-wav', 'wav'],
  ['audio/mp3', 'mp3'],
  ['audio/mpeg', 'mp3'],
]);

function mediaPart(media: Media, detail: unknown): object | undefined {
  const { mediaType, data, url, fileId, filename } = media;
  if (isImage(media)) {
    if (!IMAGE_TYPES.includes(mediaType) && (data || mediaType !== ANY_IMAGE)) return undefined;
    if (!data && !isWebUrl(url)) return undefined;
    const level = ['auto', 'low', 'high'].find((each) => each === detail);
    return { type: 'image_url', image_url: defined({ url: urlOf(media), detail: level }) };
  }
  // Anthropic's ids begin with `file_`.
  if (fileId?.startsWith('file-')) return { type: 'file', file: { file_id: fileId } };
  if (!data) return undefined;
  const format = AUDIO_FORMATS.get(mediaType);
  if (format) return { type: 'input_audio', input_audio: { data, format } };
  if (mediaType !== 'application/pdf') return undefined;
  return { type: 'file', file: { filename: filename || 'document.pdf', file_data: urlOf(media) } };
}

function toPart(part: Part | undefined, textOnly: boolean): OpenAIContentPart | undefined {
  if (!part || part.type === 'reasoning') return undefined;
  const text = part.type === 'text' ? part.text : decodedText(part);
  if (text) return { type: 'text', text };
  if (part.type === 'text' || textOnly) return undefined;
  return mediaPart(part, part.extra.detail) as OpenAIContentPart | undefined;
}

function partsOf(blocks: ContentBlock[], textOnly: boolean, note: Note): OpenAIContentPart[] {
  return convertBlocks(blocks, note, (part) => {
    const converted = toPart(part, textOnly);
    if (part && converted && (part.corrected || losesFields(part.extra, ['detail']))) note('block_changed');
    return converted;
  });
}

function joinText(parts: OpenAIContentPart[]): string {
  return parts.flatMap((part) => (part.type === 'text' ? [part.text] : [])).join('\n');
}

/** A tool message holds only text, so its images and files go to `media`. */
function toolMessage({ call, content, isError }: Result, media: OpenAIContentPart[], note: Note): OpenAIMessage {
  const blocks = blocksIn(content);
  const parts = blocks && partsOf(blocks, false, note);
  const files = parts?.filter((part) => part.type !== 'text') ?? [];
  if (files.length > 0) note('message_changed', call.id);
  for (const file of files) media.push(file);
  const text = parts ? joinText(parts) : asText(content);
  const isSilent = isError && text.trim() === '';
  if (isSilent) note('block_changed', call.id);
  return { role: 'tool', tool_call_id: call.id, content: isSilent ? NO_ERROR_TEXT : text };
}

function toMessages(turn: Turn, note: Note): OpenAIMessage[] {
  const said = turn.blocks.filter((block) => !turn.calls.has(block));
  const parts = partsOf(said, turn.role !== 'user', note);
  if (parts.length === 0 && turn.calls.size === 0) return [];
  if (turn.role === 'user') return [{ role: 'user', content: turn.text ?? parts }];
  if (turn.calls.size === 0) return [{ role: turn.role, content: joinText(parts) }];

  const messages: OpenAIMessage[] = [];
  const media: OpenAIContentPart[] = [];
  const calls = [...turn.calls.values()];
  const resultOrder = new Map(turn.results.map(({ call }, index) => [call, index]));
  if (calls.length > MAX_CALLS) note('message_changed');
  for (let start = 0; start < calls.length; start += MAX_CALLS) {
    const some = calls.slice(start, start + MAX_CALLS);
    const made = some.map(({ id, name, input, extra }) => {
      if (losesFields(extra, [])) note('block_changed', id);
      const text = typeof input === 'string' ? input : JSON.stringify(input ?? {});
      return { id, type: 'function' as const, function: { name, arguments: text } };
    });
    messages.push({ role: 'assistant', content: (start === 0 && joinText(parts)) || null, tool_calls: made });
    for (const index of some.flatMap((call) => resultOrder.get(call) ?? []).sort((a, b) => a - b))
      messages.push(toolMessage(turn.results[index] as Result, media, note));
  }
  return media.length > 0 ? [...messages, { role: 'user', content: media }] : messages;
}

export const openai: Format<OpenAIMessage> = {
  uniqueIn: 'message',
  fitId: (id) => (id.length > 0 && id.length <= MAX_ID_LENGTH ? id : plainId(id)),
  nameLength: 64,
  groups: eachTurn(toMessages),
};
