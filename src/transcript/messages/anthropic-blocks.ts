import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { ContentBlock } from '../../model/events.js';
import { defined, fieldsOf } from '../../util/objects.js';
import type { Note } from './format.js';
import { decodedText, isImage, isPlainText, isWebUrl, type Media, type Part, providerOptionsOf } from './parts.js';

const words = z.string().regex(/\S/);
const count = z.int().nonnegative();
/** A field that is left out when the API would refuse it. */
const optional = <Schema extends z.ZodType>(schema: Schema) => schema.nullish().catch(undefined);
const typed = <Shape extends z.ZodRawShape>(type: string, shape: Shape) =>
  z.object({ type: z.literal(type), ...shape });

export const cacheControl = optional(typed('ephemeral', { ttl: z.enum(['5m', '1h']).optional() }));
export const caller = optional(z.object({ type: z.string(), tool_id: z.string().optional() }));
const cacheable = <Shape extends z.ZodRawShape>(type: string, shape: Shape) =>
  typed(type, { ...shape, cache_control: cacheControl });

const cited = { cited_text: z.string() };
const inDocument = { ...cited, document_index: count, document_title: z.string().nullable() };
const blockRange = { start_block_index: count, end_block_index: count };
const title = z.string().nullable();
const citation = z.union([
  typed('char_location', { ...inDocument, start_char_index: count, end_char_index: count }),
  typed('page_location', { ...inDocument, start_page_number: count, end_page_number: count }),
  typed('content_block_location', { ...inDocument, ...blockRange }),
  typed('search_result_location', { ...cited, ...blockRange, search_result_index: count, source: z.string(), title }),
  typed('web_search_result_location', { ...cited, encrypted_index: z.string(), url: z.string(), title }),
]);

const text = cacheable('text', { text: words, citations: optional(z.array(citation)) });
const inline = (...types: string[]) => typed('base64', { media_type: z.enum(types), data: z.string() });
const remote = [typed('url', { url: z.string().refine(isWebUrl) }), typed('file', { file_id: z.string() })];
const image = cacheable('image', {
  source: z.union([inline('image/jpeg', 'image/png', 'image/gif', 'image/webp'), ...remote]),
  transformations: optional(z.looseObject({})),
});
const citable = { citations: optional(z.object({ enabled: z.boolean().optional() })) };
const document = cacheable('document', {
  source: z.union([
    inline('application/pdf'),
    typed('text', { media_type: z.literal('text/plain'), data: words }),
    typed('content', { content: z.union([words, z.array(z.union([text, image])).min(1)]) }),
    ...remote,
  ]),
  title: optional(z.string().min(1)),
  context: optional(z.string().min(1)),
  ...citable,
});
const searchResult = cacheable('search_result', {
  source: z.string(),
  title: z.string(),
  content: z.array(text).min(1),
  ...citable,
});
const upload = cacheable('container_upload', { file_id: z.string() });

const SERVER_TOOLS = ['web_search', 'web_fetch', 'code_execution', 'bash_code_execution', 'text_editor_code_execution'];
const serverCall = { name: z.string(), input: z.looseObject({}) };
const serverResult = { tool_use_id: z.string(), content: z.union([z.looseObject({}), z.array(z.unknown())]), caller };

const byType = (...schemas: z.ZodObject<{ type: z.ZodLiteral<string> }>[]): Map<string, z.ZodType> =>
  new Map(schemas.map((schema) => [schema.shape.type.value, schema]));

/** The blocks that the API takes in each place, beside calls and results. It refuses any other field. */
const ACCEPTED = {
  user: byType(text, image, document, searchResult, upload),
  result: byType(
    text,
    image,
    document,
    searchResult,
    cacheable('tool_reference', { tool_name: z.string() }),
    cacheable('browser_state', { tabs: z.array(z.unknown()), state_changes: optional(z.array(z.unknown()).min(1)) }),
  ),
  assistant: byType(
    text,
    upload,
    typed('thinking', { thinking: z.string(), signature: words }),
    typed('redacted_thinking', { data: words }),
    cacheable('server_tool_use', { id: z.string().regex(/^srvtoolu_\w+$/), ...serverCall, caller }),
    ...[...SERVER_TOOLS, 'tool_search', 'advisor'].map((tool) => cacheable(`${tool}_tool_result`, serverResult)),
    // Only the beta API makes these, and it needs them back.
    cacheable('mcp_tool_use', { id: z.string(), ...serverCall, server_name: z.string() }),
    cacheable('mcp_tool_result', {
      tool_use_id: z.string(),
      content: z.unknown().optional(),
      is_error: z.boolean().optional(),
    }),
    ...['compaction', 'fallback', 'mcp_tool_listing'].map((type) => typed(type, {}).loose()),
  ),
};

function sourceOf(media: Media): object | undefined {
  const { mediaType, data, url, fileId } = media;
  const plain = decodedText(media);
  if (plain !== undefined) return { type: 'text', media_type: 'text/plain', data: plain };
  if (data) return { type: 'base64', media_type: mediaType, data };
  if (url) return isImage(media) || mediaType === 'application/pdf' ? { type: 'url', url } : undefined;
  // OpenAI's ids begin with `file-`.
  return fileId?.startsWith('file_') ? { type: 'file', file_id: fileId } : undefined;
}

function translate(part: Part | undefined, block: ContentBlock): ContentBlock {
  if (!part || block.type === 'search_result' || fieldsOf(block.source).type === 'content') return block;
  if (part.type === 'text') return { type: 'text', text: part.text, ...part.extra };
  if (part.type === 'media') {
    const source = sourceOf(part);
    return isImage(part)
      ? { type: 'image', source, ...part.extra }
      : defined({ type: 'document', source, title: part.filename, ...part.extra });
  }
  const { providerOptions: _options, providerMetadata: _metadata, ...extra } = part.extra;
  const { signature, redactedData: data } = providerOptionsOf(part.extra)?.anthropic ?? {};
  return data
    ? { type: 'redacted_thinking', data, ...extra }
    : { type: 'thinking', thinking: part.text, signature, ...extra };
}

/** The block as the API takes it in that place, if it takes it at all. */
export function toBlock(
  place: keyof typeof ACCEPTED,
  part: Part | undefined,
  block: ContentBlock,
  note: Note,
): ContentBlock | undefined {
  // Most blocks are plain text, which needs no schema.
  if (part?.type === 'text' && isPlainText(block))
    return /\S/.test(part.text) ? { type: 'text', text: part.text } : undefined;
  if (!part && (block.type === 'image' || block.type === 'document')) return undefined;
  const candidate = translate(part, block);
  const parsed = ACCEPTED[place].get(candidate.type)?.safeParse(candidate).data;
  if (!parsed) return undefined;
  const accepted = defined(parsed as ContentBlock);
  if (part?.corrected || !isDeepStrictEqual(accepted, candidate)) note('block_changed');
  return accepted;
}
