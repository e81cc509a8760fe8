import { unescape as unescapeUrl } from 'node:querystring';
import { type Fields, fieldsOf, isFields, stringOf } from '../../util/objects.js';
import type { ProviderOptions } from './types.js';

/** An image or another file. It has one of `data`, in base64, `url` and `fileId`. */
export interface Media {
  type: 'media';
  /** `image/*` for an image of an unknown type. */
  mediaType: string;
  data?: string;
  url?: string;
  fileId?: string;
  filename?: string;
}

type Meaning = { type: 'text'; text: string } | { type: 'reasoning'; text: string } | Media;

/** What a block says, whichever provider or framework wrote it. */
export type Part = Meaning & {
  /** The block's other fields. Its reasoning's signature is among the `providerOptions`, as the AI SDK has it. */
  extra: Fields;
  /** Whether its bytes contradict the type that the block gave. */
  corrected?: boolean;
};

export const ANY_IMAGE = 'image/*';
export const ANY_FILE = 'application/octet-stream';

/** By the type of a block, the media type of one that names none. */
const MEDIA_BLOCKS = new Map<unknown, string>([
  ...['image', 'image_url', 'input_image', 'image-data', 'image-url'].map((type) => [type, ANY_IMAGE] as const),
  ...['file', 'input_file', 'file-data', 'file-url', 'media', 'audio', 'input_audio', 'video'].map(
    (type) => [type, ANY_FILE] as const,
  ),
  ['document', 'application/pdf'],
  ['text-plain', 'text/plain'],
]);
/** The fields that say where a file is, or hold an object that does. */
const HOLDERS = ['source', 'image_url', 'input_audio', 'image', 'file', 'audio', 'data'];
const LOCATIONS = [...HOLDERS, 'url', 'base64', 'file_data', 'file_url'];
const FILE_IDS = ['file_id', 'fileId'];
const MEDIA_TYPES = ['media_type', 'mediaType', 'mimeType', 'mime_type'];
const MEDIA_FIELDS = [...LOCATIONS, ...FILE_IDS, ...MEDIA_TYPES, 'filename', 'format', 'source_type'];

/** How files of each type begin, in base64. Providers refuse an image whose bytes are of another type than it says. */
const SIGNATURES: [RegExp, string][] = [
  [/^iVBORw0KGg/, 'image/png'],
  [/^\/9j\//, 'image/jpeg'],
  [/^R0lGOD/, 'image/gif'],
  [/^UklGR.{7}RUJQ/, 'image/webp'],
  [/^JVBERi0/, 'application/pdf'],
];

const firstString = (fields: Fields, names: string[]): string | undefined =>
  names.map((name) => fields[name]).find((value): value is string => typeof value === 'string');

const toBase64 = (text: string): string => Buffer.from(text).toString('base64');

export function providerOptionsOf({ providerOptions, providerMetadata }: Fields): ProviderOptions | undefined {
  const options = providerOptions ?? providerMetadata;
  return isFields(options) && Object.values(options).every(isFields) ? (options as ProviderOptions) : undefined;
}

function without(block: Fields, used: string[]): Fields {
  const rest = Object.entries(block).filter(
    ([name, value]) => value != null && name !== 'type' && !used.includes(name),
  );
  return Object.fromEntries(rest);
}

/** Reads a URL, a data URL or base64. */
function locate(location: string): Partial<Media> | undefined {
  if (location.startsWith('data:')) {
    const comma = location.indexOf(',');
    if (comma < 0) return undefined;
    const [mediaType, ...parameters] = location.slice('data:'.length, comma).split(';');
    const body = location.slice(comma + 1);
    const data = parameters.includes('base64') ? base64Of(body) : toBase64(unescapeUrl(body));
    return data ? { data, mediaType: mediaType || undefined } : undefined;
  }
  const data = base64Of(location);
  if (data) return { data };
  return URL.canParse(location) ? { url: location } : undefined;
}

function base64Of(text: string): string | undefined {
  const data = text.replace(/[\r\n]/g, '');
  return data.length % 4 === 0 && /^[A-Za-z0-9+/]+={0,2}$/.test(data) ? data : undefined;
}

function readMedia(block: Fields, fallback: string): Part | undefined {
  const holder = HOLDERS.map((name) => block[name]).find(isFields);
  const fields = { ...block, ...holder };
  const location = firstString(fields, LOCATIONS);
  // Only a source of the type `text` has its `data` as plain text.
  const plain = firstString(fields, holder?.type === 'text' ? ['text', 'data'] : ['text']);
  const fileId = firstString(fields, holder || block.source_type === 'id' ? [...FILE_IDS, 'id'] : FILE_IDS);
  const place: Partial<Media> = plain ? { data: toBase64(plain) } : (locate(location ?? '') ?? { fileId });
  if (!(place.data ?? place.url ?? place.fileId)) return undefined;

  const format = stringOf(fields.format);
  const given = (place.mediaType ?? firstString(fields, MEDIA_TYPES) ?? (format && `audio/${format}`))?.toLowerCase();
  const actual = SIGNATURES.find(([start]) => start.test(place.data ?? ''))?.[1];
  const named = given === 'image' ? ANY_IMAGE : given === 'image/jpg' ? 'image/jpeg' : given;
  return {
    ...place,
    type: 'media',
    mediaType: actual ?? (named || (plain ? 'text/plain' : fallback)),
    filename: firstString({ ...fieldsOf(block.metadata), ...fields }, ['filename', 'title']),
    extra: without({ ...block, detail: fields.detail }, [...MEDIA_FIELDS, 'text', 'title']),
    corrected: actual !== undefined && named !== undefined && named !== ANY_IMAGE && actual !== named,
  };
}

function textIn(value: unknown): string | undefined {
  if (!Array.isArray(value)) return stringOf(value);
  return value.flatMap((each) => stringOf(fieldsOf(each).text) ?? []).join('\n');
}

function readReasoning(block: Fields): Part {
  const { type, signature, data } = block;
  const text = textIn(block.thinking ?? block.text ?? block.reasoning ?? block.summary) ?? '';
  const extra = without(block, ['thinking', 'text', 'reasoning', 'summary', 'data', 'signature']);
  if (type === 'thinking' && signature) extra.providerOptions = { anthropic: { signature } };
  if (type === 'redacted_thinking' && data) extra.providerOptions = { anthropic: { redactedData: data } };
  return { type: 'reasoning', text, extra };
}

export function isPlainText(block: Fields): boolean {
  return block.type === 'text' && typeof block.text === 'string' && Object.keys(block).length === 2;
}

/** Reads the text, reasoning and files of Anthropic, both OpenAI APIs, OpenAI Agents, LangChain, MCP and the AI SDK. */
export function readPart(block: Fields): Part | undefined {
  const { type } = block;
  if (isPlainText(block)) return { type: 'text', text: block.text as string, extra: {} };
  if (type === 'thinking' || type === 'redacted_thinking' || type === 'reasoning') return readReasoning(block);
  const source = fieldsOf(block.source);
  const listed = type === 'search_result' ? block.content : source.type === 'content' ? source.content : undefined;
  const fallback = MEDIA_BLOCKS.get(type);
  if (fallback && listed === undefined) return readMedia(block, fallback);
  const text = textIn(listed) ?? firstString(block, ['text', 'refusal']);
  return text === undefined ? undefined : { type: 'text', text, extra: without(block, ['text', 'refusal']) };
}

export const isImage = ({ mediaType }: Media): boolean => mediaType.startsWith('image/');

export const isWebUrl = (url: string | undefined): boolean => /^https?:\/\//i.test(url ?? '');

export function urlOf({ url, data, mediaType }: Media): string | undefined {
  return data === undefined ? url : `data:${mediaType};base64,${data}`;
}

/** The text of a file that holds text. */
export function decodedText({ mediaType, data }: Media): string | undefined {
  const isText = mediaType.startsWith('text/') || mediaType === 'application/json';
  return isText && data !== undefined ? Buffer.from(data, 'base64').toString() : undefined;
}
