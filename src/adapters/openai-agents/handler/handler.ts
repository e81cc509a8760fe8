import {
  type Agent,
  type AgentInputItem,
  type AgentOutputType,
  AgentsError,
  InputGuardrailTripwireTriggered,
  MemorySession,
  type NonStreamRunOptions,
  OutputGuardrailTripwireTriggered,
  Runner,
  type Session,
  ToolCallError,
} from '@openai/agents';
import { z } from 'zod';
import type { AgentHandler, SessionEvent, Turn } from '../../../index.js';
import { ignoring } from '../../../util/errors.js';
import { invalid, validate } from '../../../util/validate.js';
import { Mirrors } from '../../shared/mirror.js';
import { finalError } from '../../shared/provider-errors.js';
import { digestOf } from '../../shared/steps.js';
import { compactionEvent } from '../events.js';
import { AgentRun } from './agent-run.js';
import { checkAgents, DurableAgents, emitOn } from './agents.js';
import { Conversation } from './conversation.js';
import { itemsOfMessages } from './items.js';
import { commonLength } from './turn-items.js';

/** For `turnHandler`. Those that are not described here go to the SDK's `run` as they are. */
export interface TurnHandlerOptions<Context = unknown>
  extends Omit<
    NonStreamRunOptions<Context>,
    'context' | 'stream' | 'session' | 'signal' | 'conversationId' | 'previousResponseId' | 'sandbox'
  > {
  /** Makes the run's context, anew each time that the handler runs. What tools change in its JSON fields is kept. */
  context?: (turn: Turn) => Context | Promise<Context>;
  /** Whose settings and listeners to use. */
  runner?: Runner;
  /** Streams the model's text to the readers of `session.turns.stream`. */
  stream?: boolean;
  /** The names of the tools that may run again, after a crash or after an error that they do not handle. */
  repeatableTools?: readonly string[];
  /** How long a question about a tool call stays open. After that the call is denied. The default is for ever. */
  approvalTimeoutMs?: number;
  /** Wraps the history that the run is given, as in an `OpenAIResponsesCompactionSession`. */
  session?: (history: Session) => Session;
}

const callback = z.custom((value) => typeof value === 'function', 'expected a function').optional();
const refused = (why: string) => z.never(why).optional();
const KEPT_BY_BATON = 'the session keeps the history, so OpenAI cannot keep it too';
const optionsSchema = z.looseObject({
  context: callback,
  session: callback,
  runner: z.instanceof(Runner).optional(),
  stream: z.boolean().optional(),
  repeatableTools: z.array(z.string()).optional(),
  approvalTimeoutMs: z.int().positive().optional(),
  conversationId: refused(KEPT_BY_BATON),
  previousResponseId: refused(KEPT_BY_BATON),
  signal: refused('stop a turn with session.turns.stop()'),
});

type Conversations = ReturnType<Mirrors<Conversation>['of']>;

/** What the run begins with. `known` has the keys of the steps and questions that the turn has so far. */
async function readStart(
  turn: Turn,
  conversations: Conversations,
): Promise<{ history: AgentInputItem[]; input: AgentInputItem[]; known: Set<string> }> {
  const { isMixed, ...start } = await conversations.read((conversation) => {
    conversation.startTurn(turn.id);
    const { history, turn: items, isMixed } = conversation;
    return { history: [...history], input: structuredClone(items.input), known: new Set(items.keys), isMixed };
  });
  if (start.input.length === 0) {
    const problem = `is a ${JSON.stringify(turn.input.type)}, and the agent needs a user_input. Send one, or store one with turn.append before calling this handler`;
    throw invalid('input', problem);
  }
  if (!isMixed) return start;
  const items = itemsOfMessages((await turn.messages({ format: 'openai' })).messages);
  return { ...start, history: items.slice(0, -start.input.length) };
}

/** Stores whatever makes the log's history the one that the SDK has kept. Mostly that is nothing. */
async function keepHistory(
  turn: Turn,
  conversations: Conversations,
  before: AgentInputItem[],
  after: AgentInputItem[],
): Promise<void> {
  const event = await conversations.read(({ turn: items }) => {
    if (items.compaction) return undefined;
    if (commonLength(before, after) < before.length) return compactionEvent(after);
    return items.correctionTo(after.slice(before.length));
  });
  // The events of the steps are a whole history too, so one that is too large to correct is left.
  if (event) await turn.append(`history:${digestOf(event)}`, event).catch(ignoring('TOO_LARGE'));
}

/** Takes what a guardrail blocked out of the messages: the last response, or the turn with its input. */
async function retract(
  turn: Turn,
  conversations: Conversations,
  what: 'response' | 'responses' | 'turn',
): Promise<void> {
  const count = await conversations.read(({ turn: { messageCount, input } }) =>
    what === 'response' ? 1 : messageCount - (what === 'turn' ? 0 : input.length),
  );
  if (count > 0) await turn.append('blocked', { type: 'retracted', count, openai: {} });
}

function textIn(response: SessionEvent | undefined): string | undefined {
  const blocks = (response?.content ?? []) as { type: string; text?: string }[];
  return blocks.every(({ type }) => type === 'text') ? blocks.map(({ text }) => text).join('') : undefined;
}

/** The model's last response, which is stored already, unless a tool or an error handler gave the output. */
function replyOf({ response }: AgentRun, output: unknown): SessionEvent {
  const text = textIn(response);
  if (response && text !== undefined && (typeof output !== 'string' || output === text)) return response;
  const content = typeof output === 'string' ? output : JSON.stringify(output ?? null);
  return { type: 'llm_response', content, openai: { output: [] } };
}

/** The SDK's own errors come of results that are stored, so another attempt would only meet them again. */
function turnError(error: unknown): unknown {
  const cause = error instanceof ToolCallError ? error.error : error;
  return cause instanceof AgentsError ? finalError(cause) : cause;
}

/**
 * A handler for `baton.agent` that runs this agent on each `user_input`. Its model calls, tools, handoffs and guardrails
 * are steps of the turn, with those of its sub-agents, and a call that needs approval is a question.
 */
export function turnHandler<Context = unknown, Output extends AgentOutputType = AgentOutputType>(
  agent: Agent<Context, Output>,
  options: TurnHandlerOptions<Context> = {},
): AgentHandler {
  checkAgents(agent);
  validate(optionsSchema, options, 'options');
  const {
    context,
    runner = new Runner(),
    session: wrap,
    stream,
    repeatableTools,
    approvalTimeoutMs,
    ...rest
  } = options;
  const mirrors = new Mirrors(() => new Conversation());

  return async (turn) => {
    const conversations = mirrors.of(turn.session);
    const { history, input, known } = await readStart(turn, conversations);
    const failed = new AbortController();
    const signal = AbortSignal.any([turn.signal, failed.signal]);
    const run = new AgentRun(
      {
        turn,
        options: { stream, repeatableTools, approvalTimeoutMs },
        known,
        policies: new Set(),
        fail: (error) => failed.abort(error),
      },
      history,
    );
    const agents = new DurableAgents(run);
    const durable = new Runner({ ...runner.config, ...agents.config(runner.config) });
    durable.emit = emitOn(runner);
    const memory = new MemorySession({ sessionId: turn.session.id, initialItems: history });
    const given = { ...rest, context: await context?.(turn), session: wrap?.(memory) ?? memory, signal };

    const ended = await durable.run(agents.of(agent as unknown as Agent), input, given as NonStreamRunOptions).then(
      (result) => ({ result }),
      (error: unknown) => ({ error }),
    );
    signal.throwIfAborted();
    const kept = run.withEdits(await memory.getItems());
    if ('result' in ended) {
      await run.settleCalls(kept);
      await keepHistory(turn, conversations, history, kept);
      return replyOf(run, ended.result.finalOutput);
    }

    // After any other failure the SDK keeps nothing, and the steps are kept all the same, so that no effect is forgotten.
    const { error } = ended;
    if (error instanceof InputGuardrailTripwireTriggered || error instanceof OutputGuardrailTripwireTriggered) {
      await keepHistory(turn, conversations, history, kept);
      if (error instanceof InputGuardrailTripwireTriggered)
        await retract(turn, conversations, kept.length > history.length ? 'responses' : 'turn');
      else if (textIn(run.response) !== undefined) await retract(turn, conversations, 'response');
    }
    throw turnError(error);
  };
}
