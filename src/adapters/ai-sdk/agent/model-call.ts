import type { ToolSet } from 'ai';
import type { StepContext } from '../../../index.js';
import { finalError } from '../../shared/provider-errors.js';
import type { Model, ModelParams, ModelPart, StoredResponse } from '../response.js';
import { ResponseBuilder } from '../response.js';
import { modelError } from './errors.js';
import type { Transform } from './settings.js';
import { transformed } from './transforms.js';

/** At six bytes for each, the most that JSON needs, this is under the limit of a delta. */
const MAX_DELTA_CHARACTERS = 32 * 1024;

export interface ModelCall {
  model: Model;
  params: ModelParams;
  tools: ToolSet;
  transforms: Transform[];
  /** Gets each part as it comes, but for the last, on which the SDK would start the tools. */
  forward(part: ModelPart): void;
}

/** Streams the parts that a page shows as they come, as the chunks of a UI message stream. */
class Deltas {
  readonly #stream: StepContext['stream'];
  readonly #tools: ToolSet;
  readonly #startedCalls = new Set<string>();

  constructor(stream: StepContext['stream'], tools: ToolSet) {
    this.#stream = stream;
    this.#tools = tools;
  }

  add(part: ModelPart): void {
    switch (part.type) {
      case 'text-start':
      case 'text-end':
      case 'reasoning-start':
      case 'reasoning-end':
        this.#stream({ type: part.type, id: part.id });
        break;
      case 'text-delta':
      case 'reasoning-delta':
        this.#split(part.delta, (delta) => ({ type: part.type, id: part.id, delta }));
        break;
      case 'tool-input-start':
        this.#startCall(part.id, part);
        break;
      case 'tool-input-delta':
        this.#split(part.delta, (inputTextDelta) => ({ type: part.type, toolCallId: part.id, inputTextDelta }));
        break;
      case 'tool-call':
        this.#startCall(part.toolCallId, part);
        break;
    }
  }

  #startCall(toolCallId: string, part: { toolName: string; providerExecuted?: boolean; dynamic?: boolean }): void {
    if (this.#startedCalls.has(toolCallId)) return;
    this.#startedCalls.add(toolCallId);
    const { toolName, providerExecuted } = part;
    this.#stream({ type: 'tool-input-start', toolCallId, toolName, providerExecuted, ...labelsOf(part, this.#tools) });
  }

  #split(text: string, chunkOf: (piece: string) => object): void {
    for (let at = 0; at < text.length; at += MAX_DELTA_CHARACTERS)
      this.#stream(chunkOf(text.slice(at, at + MAX_DELTA_CHARACTERS)));
  }
}

/** What a page is told of a call's tool. The web server has no tools to look it up in. */
function labelsOf({ toolName, dynamic }: { toolName: string; dynamic?: boolean }, tools: ToolSet): object {
  const tool = Object.hasOwn(tools, toolName) ? tools[toolName] : undefined;
  if (!tool) return { dynamic };
  return { dynamic: tool.type === 'dynamic' || undefined, title: tool.title, toolMetadata: tool.metadata };
}

/** The function of a model's step. A response that breaks off is a failure, so that no half of one is stored. */
export async function callModel(call: ModelCall, { signal, stream }: StepContext): Promise<StoredResponse> {
  const { model, params, tools, transforms, forward } = call;
  const [response, deltas] = [new ResponseBuilder(model), new Deltas(stream, tools)];
  try {
    const result = await model.doStream(params);
    const source = result.stream.pipeThrough(new TransformStream<ModelPart>(), { signal: params.abortSignal });
    for await (const part of transforms.length > 0 ? transformed(source, transforms, tools) : source) {
      if (part.type === 'error') throw part.error;
      response.add(part.type === 'tool-call' ? { ...part, ...labelsOf(part, tools) } : part);
      deltas.add(part);
      if (part.type !== 'finish') forward(part);
    }
    return response.end();
  } catch (error) {
    // The SDK's own `timeout` has passed, which ends its run.
    throw params.abortSignal?.aborted && !signal.aborted ? finalError(error) : modelError(error);
  }
}
