import type { StreamTextTransform, TextStreamPart, ToolSet } from 'ai';
import type { ModelPart } from '../response.js';

type Part = TextStreamPart<ToolSet>;

function toStreamParts(part: ModelPart): Part[] {
  switch (part.type) {
    case 'text-delta':
    case 'reasoning-delta': {
      const { delta, ...rest } = part;
      return [{ ...rest, text: delta }];
    }
    case 'text-start':
    case 'text-end':
    case 'reasoning-start':
    case 'reasoning-end':
      return [part];
    case 'finish': {
      const usage = { inputTokens: part.usage.inputTokens.total, outputTokens: part.usage.outputTokens.total };
      const end = { type: 'finish-step', finishReason: part.finishReason.unified, usage, response: {} } as Part;
      return [{ type: 'raw', rawValue: part }, end];
    }
    default:
      return [{ type: 'raw', rawValue: part }];
  }
}

function toModelPart(part: Part): ModelPart | undefined {
  switch (part.type) {
    case 'text-delta':
    case 'reasoning-delta': {
      const { text, ...rest } = part;
      return { ...rest, delta: text };
    }
    case 'text-start':
    case 'text-end':
    case 'reasoning-start':
    case 'reasoning-end':
      return part;
    case 'raw':
      return part.rawValue as ModelPart;
    default:
      return undefined;
  }
}

/**
 * Applies the user's transforms to one model call, ahead of the log. Where the SDK applies them, the text would already
 * be stored and shown, and a replay would change it twice. Parts other than text and reasoning pass them as `raw`.
 */
export async function* transformed(
  parts: AsyncIterable<ModelPart>,
  transforms: StreamTextTransform<ToolSet>[],
  tools: ToolSet,
): AsyncGenerator<ModelPart> {
  let stopped = false;
  const stopStream = (): void => {
    stopped = true;
  };
  async function* source(): AsyncGenerator<Part> {
    for await (const part of parts) {
      if (stopped) return;
      yield* toStreamParts(part);
    }
  }
  let stream = ReadableStream.from(source());
  for (const transform of transforms) stream = stream.pipeThrough(transform({ tools, stopStream }));
  for await (const part of stream) {
    const given = toModelPart(part);
    if (given) yield given;
  }
  // With this reason the SDK runs none of the calls that came before the stop.
  const finishReason = { unified: 'other', raw: undefined };
  if (stopped) yield { type: 'finish', finishReason, usage: { inputTokens: {}, outputTokens: {} } } as ModelPart;
}
