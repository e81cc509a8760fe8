import type { ModelMessage, StreamTextResult, ToolSet } from 'ai';
import { streamText } from 'ai';
import { z } from 'zod';
import type { AgentHandler, Turn } from '../../../index.js';
import { type Fields, fieldsOf, isFields } from '../../../util/objects.js';
import { invalid, validate } from '../../../util/validate.js';
import { toolOptionsShape } from '../../shared/options.js';
import { finalError } from '../../shared/provider-errors.js';
import { StepKeys } from '../../shared/steps.js';
import { DurableLoop } from './durable.js';
import { loopError } from './errors.js';
import { historyOf } from './history.js';
import type { Settings } from './settings.js';
import { RunState } from './state.js';
import { Waits } from './waits.js';

/** A `ToolLoopAgent`, or the settings of `streamText` without `prompt` and `messages`. */
export type TurnAgent<Tools extends ToolSet = ToolSet> =
  | { readonly version: 'agent-v1' }
  | Omit<Parameters<typeof streamText<Tools>>[0], 'prompt' | 'messages' | 'abortSignal'>;

/** For `turnHandler`. */
export interface TurnHandlerOptions {
  /** How long a question about a call stays open. After that the call is denied. The default is for ever. */
  approvalTimeoutMs?: number;
  /** The names of the tools that are safe to run again when a host has died in them. */
  repeatableTools?: readonly string[];
}

type Result = StreamTextResult<ToolSet, never> & { responseMessages?: PromiseLike<ModelMessage[]> };
type Start = (messages: ModelMessage[]) => Promise<Result>;
interface LoopAgent {
  settings: Settings & { prepareCall?(call: Settings): Settings | PromiseLike<Settings> };
  stream(call: Fields): Promise<Result>;
}

const optionsSchema = z.strictObject({
  ...toolOptionsShape,
});

function check(given: unknown): Settings | LoopAgent {
  const { version, settings, model, prompt, messages } = fieldsOf(given);
  if (version === 'agent-v1' && isFields(settings)) return given as LoopAgent;
  if (!model) throw invalid('agent', 'expected a ToolLoopAgent, or the settings of streamText with a model');
  if (prompt !== undefined || messages !== undefined)
    throw invalid('agent', 'has a prompt or messages, which come from the session. Change them in prepareStep');
  return given as Settings;
}

/** A failure ends the turn and is in its outcome, so the SDK need not print it. */
const quiet = (): void => {};

function starterOf(agent: Settings | LoopAgent, loop: DurableLoop, turn: Turn): Start {
  const abortSignal = turn.signal;
  if (!('settings' in agent))
    return async (messages) => streamText({ onError: quiet, ...loop.adapt(agent), messages, abortSignal }) as Result;

  return (messages) => {
    // The agent takes callbacks from its settings, and the rest from what `prepareCall` returns.
    const { prepareCall } = agent.settings;
    const settings: LoopAgent['settings'] = {
      onError: quiet,
      ...agent.settings,
      ...loop.callbacksOnce(agent.settings),
      prepareCall: async (call) => loop.adapt((await prepareCall?.(call)) ?? call),
    };
    const copy: LoopAgent = Object.create(agent, { settings: { value: settings } });
    const { options } = turn.input;
    return copy.stream({ messages, abortSignal, options, experimental_transform: loop.storeOtherResults });
  };
}

/** Runs the SDK's loop to its end, and gives the messages that it has added. */
async function run(start: Start, messages: ModelMessage[], state: RunState): Promise<ModelMessage[]> {
  const result = await start(messages);
  let failure: { error: unknown } | undefined;
  for await (const part of result.fullStream) {
    if (part.type === 'error') failure ??= part;
    if (part.type === 'abort') failure ??= { error: finalError(part.reason ?? 'The run was aborted.') };
  }
  state.throwIfFailed();
  if (failure) throw failure.error;
  return (await result.responseMessages) ?? (await result.response).messages;
}

/**
 * Makes a handler for `baton.agent` of an agent, or of a function that gives one for each turn. Each model call and each
 * tool is a step, and each approval a question. The reply is the model's last response.
 */
export function turnHandler<Tools extends ToolSet = ToolSet>(
  agent: TurnAgent<Tools> | ((turn: Turn) => TurnAgent<Tools> | Promise<TurnAgent<Tools>>),
  options: TurnHandlerOptions = {},
): AgentHandler {
  const { repeatableTools, ...approvals } = validate(optionsSchema, options, 'options');
  if (typeof agent !== 'function') check(agent);

  return async (turn) => {
    const given = check(typeof agent === 'function' ? await agent(turn) : agent);
    const state = new RunState(turn, new StepKeys());
    const loop = new DurableLoop(state, repeatableTools);
    const start = starterOf(given, loop, turn);
    let messages = await historyOf(turn, ('settings' in given ? given.settings : given).tools);
    if (messages.at(-1)?.role !== 'user')
      throw invalid(
        'turn.input',
        'gives the model nothing to answer. Send a user_input, or append one in the turn first',
      );
    for (;;) {
      const added = await run(start, messages, state).catch((error: unknown) => {
        throw loopError(error);
      });
      const content = await new Waits(state, loop.tools, approvals).answers(added, turn.input.client === 'useChat');
      if (content.length === 0) return loop.response;
      messages = [...messages, ...added, { role: 'tool', content }];
    }
  };
}
