import type { ContentBlock, KnownEvent } from '../../../index.js';
import { type Fields, fieldsOf, stringOf } from '../../../util/objects.js';

/** A chunk of a UI message stream, of either version. */
export type Chunk = Fields & { type: string };

/** The chunk that gives a page the input of a call, whoever runs it. */
export function callChunk(block: ContentBlock): Chunk {
  const { toolCallId = block.id, toolName = block.name, input, providerExecuted, dynamic, title, toolMetadata } = block;
  const labels = { providerExecuted, dynamic, title, toolMetadata, providerMetadata: block.providerOptions };
  return { type: 'tool-input-available', toolCallId, toolName, input: input ?? {}, ...labels };
}

/** The same input, in chunks that do not make the client run the tool. */
export function withoutRunning({ input, ...call }: Chunk): Chunk[] {
  return [
    { ...call, type: 'tool-input-start' },
    { type: 'tool-input-delta', toolCallId: call.toolCallId, inputTextDelta: JSON.stringify(input) },
  ];
}

export function resultChunk({ id: toolCallId, content, isError, denied }: KnownEvent<'tool_result'>): Chunk {
  if (denied) return { type: 'tool-output-denied', toolCallId };
  if (!isError) return { type: 'tool-output-available', toolCallId, output: content ?? null };
  return { type: 'tool-output-error', toolCallId, errorText: stringOf(content) ?? JSON.stringify(content ?? '') };
}

/** A block of a response. Without `withText`, the page has had its text as deltas. */
export function blockChunks(block: ContentBlock, id: string, withText: boolean): Chunk[] {
  const { type, providerOptions: providerMetadata, mediaType, url } = block;
  switch (type) {
    case 'text':
    case 'reasoning': {
      const delta = { type: `${type}-delta`, id, delta: block.text };
      return withText ? [{ type: `${type}-start`, id }, delta, { type: `${type}-end`, id, providerMetadata }] : [];
    }
    case 'tool_use':
    case 'tool-call':
      return [callChunk(block)];
    case 'tool-result': {
      const { type: kind, value: content } = fieldsOf(block.output);
      const result = { id: String(block.toolCallId), content, isError: kind === 'error-json' };
      return [{ ...resultChunk({ type: 'tool_result', ...result }), providerExecuted: true }];
    }
    case 'file':
      return [{ type, mediaType, url: url ?? `data:${mediaType};base64,${block.data}` }];
    case 'source': {
      const { id: sourceId, title, filename } = block;
      const isUrl = block.sourceType === 'url';
      return [{ type: `source-${block.sourceType}`, sourceId, title, ...(isUrl ? { url } : { mediaType, filename }) }];
    }
    default:
      return [];
  }
}
