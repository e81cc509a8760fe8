import { HumanMessage } from '@langchain/core/messages';
import { mergeConfigs, type RunnableConfig } from '@langchain/core/runnables';
import { z } from 'zod';
import type { AgentHandler, Baton, NewEvent, SessionEvent, Turn, TurnReply } from '../../../index.js';
import { BatonError, causesOf } from '../../../util/errors.js';
import { type Fields, fieldsOf } from '../../../util/objects.js';
import { invalid, validate } from '../../../util/validate.js';
import { type ApprovalOptions, deniedResult } from '../../shared/approvals.js';
import { callable, toolOptionsShape } from '../../shared/options.js';
import { finalError, providerError } from '../../shared/provider-errors.js';
import { messageOf, wordsOf } from '../messages.js';
import { BatonSaver } from '../saver.js';
import { type Breakpoint, breakpointsOf, type Compiled } from './breakpoints.js';
import { interceptCalls, outsideAnyRun } from './intercept.js';
import type { Pause } from './interrupts.js';
import { Observer } from './observer.js';
import { askAbout, questionOf } from './questions.js';
import { replyOf } from './reply.js';
import { GraphRun, Scope } from './scope.js';
import { type TurnMark, TurnSaver } from './turn-saver.js';
import { resultsForUnanswered } from './unanswered.js';

/** A compiled graph, an `entrypoint`, or an agent from `createAgent` or `createReactAgent`. */
export interface TurnGraph<Output = unknown> {
  invoke(input: never, config?: never): Promise<Output>;
  stream(input: never, config?: never): Promise<unknown>;
}

/** For `turnHandler`. Each function is called again when a turn resumes. */
export interface TurnHandlerOptions<Input extends NewEvent = SessionEvent, Output = unknown> {
  /** The graph's input. By default a `user_input` is one more of its `messages`. */
  input?(turn: Turn<Input>): unknown;
  /** What you would pass to `invoke`, such as `context`, `callbacks` or `recursionLimit`. */
  config?:
    | Record<string, unknown>
    | ((turn: Turn<Input>) => Record<string, unknown> | Promise<Record<string, unknown>>);
  /** The turn's reply. By default it is the last of the output's `messages`. */
  reply?(output: Awaited<Output>, turn: Turn<Input>): TurnReply | Promise<TurnReply>;
  /** The tools, by name, that are safe to run again after a crash has cut them off. */
  repeatableTools?: readonly string[];
  /** How long a question about a tool call stays open. After that the call is denied. The default is for ever. */
  approvalTimeoutMs?: number;
}

/** What a graph has stopped for. */
interface Stop {
  pauses: Pause[];
  breakpoints: Breakpoint[];
}

type Streaming = { stream(input: unknown, config: Fields): Promise<AsyncIterable<unknown>> };

const optionsSchema = z.strictObject({
  input: callable.optional(),
  config: z.union([callable, z.looseObject({})]).optional(),
  reply: callable.optional(),
  ...toolOptionsShape,
});
/** With these a run would skip checkpoints, leave its thread, or pass a breakpoint after a crash. */
const REFUSED_CONFIG = ['checkpointDuring', 'interruptBefore', 'interruptAfter'];

function checkConfig(config: Fields): Fields {
  const refused = REFUSED_CONFIG.find((name) => config[name] !== undefined);
  if (refused) throw invalid(`config.${refused}`, 'a turn cannot run with it. Breakpoints go to `compile`');
  if ((config.durability ?? 'sync') !== 'sync')
    throw invalid('config.durability', 'a turn stores each step before the next starts. Leave it out');
  const named = ['thread_id', 'checkpoint_id'].find((name) => fieldsOf(config.configurable)[name] !== undefined);
  if (named)
    throw invalid(`config.configurable.${named}`, "a turn goes on from its session's last checkpoint. Leave it out");
  return config;
}

/** One run of the handler: it replays the turn's questions, and then takes the graph to its next stop. */
class GraphTurn {
  readonly #agent: Streaming;
  readonly #graph: Compiled;
  readonly #options: TurnHandlerOptions & ApprovalOptions;
  readonly #run: GraphRun;
  readonly #saver: TurnSaver;
  readonly #passed = new Set<string>();

  constructor(agent: Streaming, graph: Compiled, saver: BatonSaver, options: TurnHandlerOptions, turn: Turn) {
    this.#agent = agent;
    this.#graph = graph;
    this.#options = options;
    this.#run = new GraphRun(turn, options.repeatableTools ?? []);
    this.#saver = new TurnSaver(saver, this.#run);
  }

  async handle(): Promise<TurnReply> {
    const { turn, calls } = this.#run;
    for (let round = 1; ; round++) {
      const key = `interrupts:${round}`;
      const reached = calls.endOf(key) ? undefined : await this.#reachNextStop();
      if (reached && 'output' in reached)
        return this.#options.reply ? this.#options.reply(reached.output, turn) : replyOf(this.#run, reached.output);
      const { result } = await calls.step({ key, kind: 'append', repeatable: true, fn: () => ({ result: reached }) });
      if (!(await this.#ask(key, result as Stop))) return undefined;
    }
  }

  /** False if a person has said that the graph is not to go on. */
  async #ask(key: string, { pauses, breakpoints }: Stop): Promise<boolean> {
    const { turn, interrupts } = this.#run;
    const answered = pauses.map(async (pause, at) =>
      interrupts.hold(pause, await askAbout(turn, `${key}:${at}`, pause, this.#options)),
    );
    const decided = breakpoints.map(({ next, calls }, at) =>
      turn.ask(`${key}:breakpoint:${at}`, {
        ...questionOf({
          prompt: `May the agent go on${next.length > 0 ? ` to ${next.join(', ')}` : ''}?`,
          next,
          calls,
        }),
        choices: ['approve', 'deny'],
        call: calls[0]?.id,
        timeoutMs: this.#options.approvalTimeoutMs,
      }),
    );
    const [decisions] = await Promise.all([Promise.all(decided), ...answered]);
    for (const { checkpoint } of breakpoints) this.#passed.add(checkpoint);
    const denied = breakpoints.filter((_, at) => decisions[at] !== 'approve');
    const results = denied.flatMap(({ calls }) =>
      calls.map(({ id = '' }) => deniedResult(id, 'This call was not run: it was not approved.')),
    );
    if (results.length > 0) await turn.append(`${key}:denied`, results);
    return denied.length === 0;
  }

  /** Runs the graph again for as long as it stops at an interrupt that has been answered. */
  async #reachNextStop(): Promise<Stop | { output: unknown }> {
    for (;;) {
      const reached = await this.#advance();
      this.#run.completed = 'output' in reached;
      if ('output' in reached) return reached;
      const answered = reached.pauses.filter((pause) => this.#run.interrupts.release(pause));
      if (answered.length === 0) return reached;
    }
  }

  async #advance(): Promise<Stop | { output: unknown }> {
    const { turn, calls, interrupts } = this.#run;
    const scope = new Scope(this.#run);
    const own = { thread_id: turn.session.id, __pregel_checkpointer: this.#saver, __baton_scope: scope };
    const latest = await this.#saver.getTuple({ configurable: own });
    const [id, mark] = [calls.digest('turn'), fieldsOf(latest?.metadata).baton as TurnMark | undefined];
    const resumes = mark?.turn === id;
    this.#saver.mark = resumes ? mark : { turn: id, after: latest?.metadata?.step ?? -2 };
    const unpassed = async (): Promise<Breakpoint[]> =>
      (await breakpointsOf(this.#graph, { configurable: own })).filter(
        ({ checkpoint }) => !this.#passed.has(checkpoint),
      );

    const waiting = resumes ? await unpassed() : [];
    if (waiting.length > 0) return { pauses: [], breakpoints: waiting };
    const message = await this.#inputMessage(scope);
    const place = { configurable: { ...own, checkpoint_id: latest?.checkpoint.id } };
    const state = async (): Promise<unknown> =>
      latest && !latest.checkpoint.channel_values.messages && 'messages' in this.#graph.channels
        ? (await this.#graph.getState(place)).values
        : latest?.checkpoint.channel_values;
    const { output, paused } = await this.#stream(resumes ? null : await this.#input(message, await state()), own);
    if (!paused) return { output };

    const stop = { pauses: interrupts.takeRaised((value) => calls.digest(value)), breakpoints: await unpassed() };
    // A graph that only a tool or a node's own code calls has stopped at a breakpoint.
    if (stop.pauses.length + stop.breakpoints.length === 0)
      stop.breakpoints.push({ checkpoint: '', next: [], calls: [] });
    return stop;
  }

  /** The turn's input as a message, which the log has already. */
  async #inputMessage(scope: Scope): Promise<HumanMessage | undefined> {
    const { turn, calls } = this.#run;
    if (turn.input.type !== 'user_input') return undefined;
    const { event } = calls.input;
    const said = messageOf({ role: 'user', content: event.content }, true)?.event ?? event;
    scope.logged.add(event, wordsOf(said));
    const id = `input-${calls.digest(['input', turn.id])}`;
    return new HumanMessage({ id, content: turn.input.content as HumanMessage['content'] });
  }

  async #input(message: HumanMessage | undefined, state: unknown): Promise<unknown> {
    const { turn } = this.#run;
    const input = this.#options.input
      ? await this.#options.input(turn)
      : { messages: [message ?? new HumanMessage(JSON.stringify(turn.input))] };
    const { messages, lg_name: kind } = fieldsOf(input);
    if (input === null || input === undefined || (kind === 'Command' && fieldsOf(input).resume !== undefined))
      throw invalid('input', "return the graph's input. An interrupt is resumed by answering its question");
    const results = messages === undefined ? [] : await resultsForUnanswered(turn, state);
    return results.length > 0 ? { ...fieldsOf(input), messages: [...results, ...[messages].flat()] } : input;
  }

  async #stream(input: unknown, own: Fields): Promise<{ output: unknown; paused: boolean }> {
    const { turn, runningTools } = this.#run;
    const { config: option = {} } = this.#options;
    const config: RunnableConfig = checkConfig(typeof option === 'function' ? await option(turn) : option);
    const observer = new Observer(this.#run, this.#saver);
    const ended = { output: undefined as unknown, paused: false };
    try {
      const values = await this.#agent.stream(input, {
        ...config,
        configurable: { ...config.configurable, ...own, __pregel_durability: 'sync' },
        callbacks: mergeConfigs({ callbacks: config.callbacks }, { callbacks: [observer] }).callbacks,
        signal: AbortSignal.any([turn.signal, observer.refusal.signal, ...(config.signal ? [config.signal] : [])]),
        durability: 'sync',
        streamMode: 'values',
        outputKeys: this.#graph.outputChannels,
        subgraphs: false,
        encoding: undefined,
      });
      for await (const value of values) {
        if ('__interrupt__' in fieldsOf(value)) ended.paused = true;
        else ended.output = value;
      }
      return ended;
    } catch (error) {
      throw this.#failureOf(observer.refusal.signal.reason ?? error);
    } finally {
      while (runningTools.size > 0) await Promise.allSettled(runningTools);
    }
  }

  /** Another attempt runs the node again, which is only wanted when a provider or Baton was away. */
  #failureOf(error: unknown): unknown {
    const { modelErrors, toolErrors } = this.#run;
    const causes = causesOf(error);
    if (causes.some((cause) => toolErrors.has(cause))) return finalError(error);
    const judged = providerError(error);
    const mayPass = causes.some(
      (cause) => modelErrors.has(cause) || cause instanceof BatonError || cause.retryAfterMs !== undefined,
    );
    return mayPass || judged !== error ? judged : finalError(error);
  }
}

/** Makes a handler for `baton.agent` that runs the graph once for each input, on the thread of the turn's session. */
export function turnHandler<Input extends NewEvent = SessionEvent, Output = unknown>(
  graph: TurnGraph<Output>,
  options: TurnHandlerOptions<Input, Output> = {},
): AgentHandler<Input> {
  validate(optionsSchema, options, 'options');
  if (typeof options.config === 'object') checkConfig(options.config);
  // An agent from `createAgent` wraps its graph.
  const found = [graph, fieldsOf(graph).graph].find((each) => fieldsOf(each).lg_is_pregel === true);
  if (!found) throw invalid('graph', 'expected a compiled graph, an entrypoint or an agent. Call `compile()` first');
  const compiled = found as Compiled;
  if (compiled.checkpointer === false)
    throw invalid('graph', 'with `checkpointer: false` it could not resume. Compile it without that');
  if (!options.input && !('messages' in compiled.channels))
    throw invalid('options.input', "the graph has no `messages`, so give a function that makes its input of a turn's");

  interceptCalls();
  const savers = new WeakMap<object, BatonSaver>();
  const saverOf = ({ adapterCalls: { connection } }: Turn): BatonSaver => {
    if (compiled.checkpointer instanceof BatonSaver) return compiled.checkpointer;
    // Under a lease a saver finds its session there, and needs no `Baton` of its own.
    const saver = savers.get(connection) ?? new BatonSaver({} as Baton);
    savers.set(connection, saver);
    return saver;
  };
  const [agent, given] = [graph as unknown as Streaming, options as unknown as TurnHandlerOptions];
  const handler: AgentHandler = (turn) =>
    outsideAnyRun(() => new GraphTurn(agent, compiled, saverOf(turn), given, turn).handle());
  return handler as unknown as AgentHandler<Input>;
}
