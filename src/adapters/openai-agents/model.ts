import { type Model, type ModelRequest, type ModelResponse, type StreamEvent, Usage } from '@openai/agents';
import { digest } from './events.js';

/** What the runner needs of a response. */
export interface Recorded {
  id: string | undefined;
  output: ModelResponse['output'];
  usage: { inputTokens: number; outputTokens: number; totalTokens: number };
}

export interface Recorder {
  find(request: string): Promise<Recorded | undefined>;
  keep(request: string, response: Recorded): Promise<void>;
}

/** Instructions are left out, since they often hold the time. */
function keyOf({ input, tools, handoffs }: ModelRequest): string {
  return digest([input, tools.map(({ name }) => name), handoffs.map(({ toolName }) => toolName)]);
}

/** A model whose tool calls are stored before the runner sees them, and given again when the turn is run again. */
export function recordedModel(source: Model | Promise<Model>, recorder: Recorder): Model {
  async function keep(
    key: string,
    { id, output, usage: { inputTokens, outputTokens, totalTokens } }: Recorded,
  ): Promise<void> {
    // A plain answer leads to no effect, and is stored with its turn.
    if (output.every(({ type }) => type === undefined || type === 'message' || type === 'reasoning')) return;
    await recorder.keep(key, { id, output, usage: { inputTokens, outputTokens, totalTokens } });
  }

  return {
    supportsPromptModelSelection: 'then' in source ? undefined : source.supportsPromptModelSelection,
    getRetryAdvice: async (request) => (await source).getRetryAdvice?.(request),

    async getResponse(request: ModelRequest): Promise<ModelResponse> {
      const key = keyOf(request);
      const known = await recorder.find(key);
      if (known)
        return { responseId: known.id, output: known.output, usage: new Usage({ requests: 1, ...known.usage }) };
      const response = await (await source).getResponse(request);
      await keep(key, { ...response, id: response.responseId });
      return response;
    },

    async *getStreamedResponse(request: ModelRequest): AsyncGenerator<StreamEvent> {
      const key = keyOf(request);
      const known = await recorder.find(key);
      if (known) {
        yield { type: 'response_started' };
        yield { type: 'response_done', response: { ...known, id: known.id ?? key } } as StreamEvent;
        return;
      }
      for await (const event of (await source).getStreamedResponse(request)) {
        if (event.type === 'response_done') await keep(key, event.response);
        yield event;
      }
    },
  };
}
