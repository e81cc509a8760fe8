import { isDeepStrictEqual } from 'node:util';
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
import { type AgentHandler, isEvent, type SessionEvent, type Turn } from '../../../index.js';
import { validate } from '../../../util/validate.js';
import { asBlocks } from '../../shared/content.js';
import { Mirrors } from '../../shared/mirror.js';
import { callable, toolOptionsShape } from '../../shared/options.js';
import { finalError } from '../../shared/provider-errors.js';
import { inputOf, messageOf } from '../events.js';
import { AgentRun } from './agent-run.js';
import { checkAgents, checkVersion, DurableAgents } from './agents.js';
import { Conversation } from './conversation.js';
import { TurnHistory } from './turn-history.js';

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

const refused = (why: string) => z.never(why).optional();
const KEPT_BY_BATON = 'the session keeps the history, so OpenAI cannot keep it too';
const optionsSchema = z.looseObject({
  context: callable.optional(),
  session: callable.optional(),
  runner: z.instanceof(Runner).optional(),
  stream: z.boolean().optional(),
  ...toolOptionsShape,
  conversationId: refused(KEPT_BY_BATON),
  previousResponseId: refused(KEPT_BY_BATON),
  signal: refused('stop a turn with session.turns.stop()'),
});

/** The text of a response that calls no tool. */
function textIn(event: SessionEvent | undefined): string | undefined {
  if (!event || !isEvent(event, 'llm_response')) return undefined;
  const blocks = asBlocks(event.content);
  return blocks.every(({ type }) => type === 'text') ? blocks.map(({ text }) => text).join('') : undefined;
}

/** The model's last response, which is stored already, unless a tool, a schema or an error handler made the output. */
function replyOf({ response }: AgentRun, output: unknown, last: AgentInputItem | undefined): SessionEvent {
  const content = typeof output === 'string' ? output : JSON.stringify(output ?? null);
  const says = (event: SessionEvent | undefined): boolean => {
    const text = textIn(event);
    return text === content || (text !== undefined && isDeepStrictEqual(inputOf(text), output));
  };
  if (response && says(response)) return response;
  // It is a message only if the SDK has made it one.
  return {
    type: 'llm_response',
    content,
    sidechain: !says(last && messageOf(last)) || undefined,
    openai: { output: [] },
  };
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
  checkVersion();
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
    const log = new TurnHistory(turn, mirrors.ofTurn(turn));
    const { history, input, known } = await log.start();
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
    durable.emit = agents.emitOn(runner);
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
      await log.keep(history, kept);
      return replyOf(run, ended.result.finalOutput, kept.at(-1));
    }

    // After any other failure the SDK keeps nothing, and the steps are kept all the same, so that no effect is forgotten.
    const { error } = ended;
    if (error instanceof InputGuardrailTripwireTriggered || error instanceof OutputGuardrailTripwireTriggered) {
      await log.keep(history, kept);
      if (kept.length === history.length) await log.retract('all');
      else if (error instanceof InputGuardrailTripwireTriggered) await log.retract('output');
      else if (textIn(run.response) !== undefined) await log.retract('answer');
    }
    throw turnError(error);
  };
}
