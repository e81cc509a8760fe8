import { type Model, type ModelRequest, type ModelResponse, type StreamEvent, Usage } from '@openai/agents';
import { isFields } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import { rebuild, remainder } from '../shared/remainder.js';
import { by, digest } from './events.js';
import { currentTurn, type Turn } from './turn.js';

/** What the runner needs of a response. */
interface Response {
  id: string | undefined;
  output: ModelResponse['output'];
  usage: { inputTokens: number; outputTokens: number; totalTokens: number };
}

/** Without the instructions, which often hold the time, and the tools' outputs, which may differ in a second try. */
function keyOf({ input, tools, handoffs }: ModelRequest): string {
  const items = typeof input === 'string' ? input : input.map((item) => ({ ...item, output: undefined }));
  return digest([items, tools.map(({ name }) => name), handoffs.map(({ toolName }) => toolName)]);
}

async function find({ lease, mirror }: Turn, request: string): Promise<Response | undefined> {
  const known = await mirror.read(({ responses }) => rebuild(responses.get(request), undefined));
  // Giving a response again writes nothing, and yet starts its tools.
  if (known) await lease.renew();
  return known as Response | undefined;
}

async function keep({ lease, mirror }: Turn, request: string, { id, output, usage }: Response): Promise<void> {
  // A plain answer leads to no effect, and is stored with its turn.
  if (output.every(({ type }) => type === undefined || type === 'message' || type === 'reasoning')) return;
  const { inputTokens, outputTokens, totalTokens } = usage;
  const rest = remainder({ id, output, usage: { inputTokens, outputTokens, totalTokens } }, undefined);
  await mirror.write({ lease }, () => ({ events: [{ type: 'openai-agents.response', by, request, rest }] }));
}

/**
 * The model, with each response that calls a tool stored under the turn's lease before the tool can start. When the
 * turn is run again it gives the same calls, which is how a `journalled` tool knows them.
 */
export function recorded(model: Model | Promise<Model>): Model {
  if (!isFields(model)) throw invalid('model', 'expected a Model. For a name, use new OpenAIProvider().getModel(name)');
  return {
    supportsPromptModelSelection: 'then' in model ? undefined : model.supportsPromptModelSelection,
    getRetryAdvice: async (request) => (await model).getRetryAdvice?.(request),

    async getResponse(request: ModelRequest): Promise<ModelResponse> {
      const [turn, key] = [currentTurn(), keyOf(request)];
      const known = await find(turn, key);
      if (known)
        return { responseId: known.id, output: known.output, usage: new Usage({ requests: 1, ...known.usage }) };
      const response = await (await model).getResponse(request);
      await keep(turn, key, { ...response, id: response.responseId });
      return response;
    },

    async *getStreamedResponse(request: ModelRequest): AsyncGenerator<StreamEvent> {
      const [turn, key] = [currentTurn(), keyOf(request)];
      const known = await find(turn, key);
      if (known) {
        yield { type: 'response_started' };
        yield { type: 'response_done', response: { ...known, id: known.id ?? key } } as StreamEvent;
        return;
      }
      for await (const event of (await model).getStreamedResponse(request)) {
        if (event.type === 'response_done') await keep(turn, key, event.response);
        yield event;
      }
    },
  };
}
