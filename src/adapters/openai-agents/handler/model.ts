import { PassThrough } from 'node:stream';
import {
  type Model,
  ModelBehaviorError,
  type ModelRequest,
  type ModelResponse,
  ModelTimeoutError,
  type StreamEvent,
  Usage,
  UserError,
} from '@openai/agents';
import { finalError } from '../../shared/provider-errors.js';
import { type AgentRun, current } from './agent-run.js';

/** A sub-agent's runner inherits its parent's model and provider, which belong to the parent's run. */
const originals = new WeakMap<Model, Model>();

async function readStream(
  events: AsyncIterable<StreamEvent>,
  onEvent: (event: StreamEvent) => void,
): Promise<ModelResponse> {
  let done: ModelResponse | undefined;
  for await (const event of events) {
    if (event.type !== 'response_done') onEvent(event);
    else
      done = { output: event.response.output, usage: new Usage(event.response.usage), responseId: event.response.id };
  }
  if (!done) throw new ModelBehaviorError('The stream of the model ended without a response.');
  return done;
}

/** The model, with each call as a step of the run. */
export function durableModel(run: AgentRun, given: Model, name?: string): Model {
  const model = originals.get(given) ?? given;

  async function respond(asked: ModelRequest, onEvent?: (event: StreamEvent) => void): Promise<ModelResponse> {
    const input = typeof asked.input === 'string' ? asked.input : run.withEdits(asked.input);
    // The SDK finds what it knows of a request by its identity.
    const request = Object.assign(asked, { input });
    await run.settleCalls(typeof input === 'string' ? [] : input);
    const response = await run.model(name, async ({ stream }) => {
      try {
        if (!onEvent && !run.streams) return await model.getResponse(request);
        return await readStream(model.getStreamedResponse(request), (event) => {
          if (run.streams && event.type === 'output_text_delta') stream(event.delta);
          onEvent?.(event);
        });
      } catch (error) {
        const isCancelled = request.signal?.aborted && !(request.signal.reason instanceof ModelTimeoutError);
        throw isCancelled || error instanceof UserError ? finalError(error) : error;
      }
    });
    return { ...response, usage: new Usage(response.usage) };
  }

  const durable: Model = {
    supportsPromptModelSelection: model.supportsPromptModelSelection,
    getRetryAdvice: model.getRetryAdvice?.bind(model),
    getResponse: (request) => (current.getStore()?.inStep ? model.getResponse(request) : respond(request)),

    async *getStreamedResponse(request) {
      if (current.getStore()?.inStep) return yield* model.getStreamedResponse(request);
      const events = new PassThrough({ objectMode: true });
      const responded = respond(request, (event) => events.write(event));
      responded.catch(() => undefined).then(() => events.end());
      yield* events;
      const { responseId: id = '', ...response } = await responded;
      yield { type: 'response_done', response: { id, ...response } } as StreamEvent;
    },
  };
  originals.set(durable, model);
  return durable;
}
