import type { Content, ContentBlock } from '../../model/events.js';
import { fieldsOf, stringOf } from '../../util/objects.js';
import type { Turn } from './turns.js';
import type { OpenAIContentPart, OpenAIMessage, Repair } from './types.js';

const REASONING = ['thinking', 'redacted_thinking', 'reasoning'];

function toPart(block: ContentBlock): OpenAIContentPart | undefined {
  if (typeof block.text === 'string') return { type: 'text', text: block.text };
  if (['image_url', 'file', 'input_audio'].includes(block.type)) return block as OpenAIContentPart;
  const source = fieldsOf(block.source);
  const inline = source.type === 'base64' ? `data:${source.media_type};base64,${source.data}` : undefined;
  const url = inline ?? stringOf(source.url);
  if (block.type === 'image' && url) return { type: 'image_url', image_url: { url } };
  if (block.type !== 'document') return undefined;
  if (source.type === 'text') return { type: 'text', text: String(source.data) };
  if (!inline) return undefined;
  return { type: 'file', file: { filename: stringOf(block.title) ?? 'document.pdf', file_data: inline } };
}

function joinText(parts: OpenAIContentPart[]): string {
  return parts.flatMap((part) => (part.type === 'text' ? [part.text] : [])).join('\n');
}

export function toOpenAI(turn: Turn, repairs: Repair[]): OpenAIMessage[] {
  const partsOf = (content: Content, textOnly = false): OpenAIContentPart[] =>
    (typeof content === 'string' ? [{ type: 'text', text: content }] : content).flatMap(
      (block): OpenAIContentPart[] => {
        if (turn.calls.has(block) || REASONING.includes(block.type)) return [];
        const part = toPart(block);
        if (part?.type === 'text') return part.text === '' ? [] : [part];
        if (part && !textOnly) return [part];
        repairs.push({ kind: 'block_dropped', seq: turn.seq });
        return [];
      },
    );

  const parts = partsOf(turn.blocks, turn.role !== 'user');
  if (parts.length === 0 && turn.calls.size === 0) return [];
  if (turn.role === 'user') return [{ role: 'user', content: turn.text ?? parts }];
  if (turn.calls.size === 0) return [{ role: turn.role, content: joinText(parts) }];

  const calls = [...turn.calls.values()].map(({ id, name, input }) => ({
    id,
    type: 'function' as const,
    function: { name, arguments: typeof input === 'string' ? input : JSON.stringify(input ?? {}) },
  }));
  const messages: OpenAIMessage[] = [{ role: 'assistant', content: joinText(parts) || null, tool_calls: calls }];
  // A tool message holds only text, so images and files follow the results as a user message.
  const media: OpenAIContentPart[] = [];
  for (const { call, content } of turn.results) {
    const output = partsOf(content);
    messages.push({ role: 'tool', tool_call_id: call.id, content: joinText(output) });
    media.push(...output.filter((part) => part.type !== 'text'));
  }
  return media.length > 0 ? [...messages, { role: 'user', content: media }] : messages;
}
