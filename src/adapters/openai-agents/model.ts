import { randomUUID } from 'node:crypto';
import { type Model, type ModelRequest, type ModelResponse, type StreamEvent, Usage } from '@openai/agents';
import { isFields } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import { rebuild, remainder } from '../shared/remainder.js';
import { by, digest } from './events.js';
import { currentTurn, readUnlessCancelled, type Turn } from './turn.js';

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

/** Each is given once in a run. Of those for the same request, one that had the same instructions comes first. */
async function find(turn: Turn, request: ModelRequest): Promise<Response | undefined> {
  const known = await readUnlessCancelled(turn, ({ responses }) => {
    const left = (responses.get(keyOf(request)) ?? []).filter((event) => !turn.given.has(event.id ?? event));
    const found = left.find(({ instructions }) => instructions === digest(request.systemInstructions)) ?? left[0];
    if (found) turn.given.add(found.id ?? found);
    return found;
  });
  // Giving a response again writes nothing, and yet starts its tools.
  if (known) await turn.lease.renew();
  return rebuild(known?.rest, undefined) as Response | undefined;
}

async function keep(turn: Turn, request: ModelRequest, { id, output, usage }: Response): Promise<void> {
  // A plain answer leads to no effect, and is stored with its turn.
  if (output.every(({ type }) => type === undefined || type === 'message' || type === 'reasoning')) return;
  const { inputTokens, outputTokens, totalTokens } = usage;
  const event = {
    type: 'openai-agents.response',
    by,
    id: randomUUID(),
    request: keyOf(request),
    instructions: digest(request.systemInstructions),
    rest: remainder({ id, output, usage: { inputTokens, outputTokens, totalTokens } }, undefined),
  };
  turn.given.add(event.id);
  await turn.mirror.write({ lease: turn.lease }, () => ({ events: [event] }));
  await readUnlessCancelled(turn, () => undefined);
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
      const turn = currentTurn();
      const known = await find(turn, request);
      if (known)
        return { responseId: known.id, output: known.output, usage: new Usage({ requests: 1, ...known.usage }) };
      const response = await (await model).getResponse(request);
      await keep(turn, request, { ...response, id: response.responseId });
      return response;
    },

    async *getStreamedResponse(request: ModelRequest): AsyncGenerator<StreamEvent> {
      const turn = currentTurn();
      const known = await find(turn, request);
      if (known) {
        yield { type: 'response_started' };
        yield { type: 'response_done', response: { ...known, id: known.id ?? keyOf(request) } } as StreamEvent;
        return;
      }
      for await (const event of (await model).getStreamedResponse(request)) {
        if (event.type === 'response_done') await keep(turn, request, event.response);
        yield event;
      }
    },
  };
}
