import { randomUUID } from 'node:crypto';
import type { Options, SDKResultMessage, SessionStoreEntry } from '@anthropic-ai/claude-agent-sdk';
import { z } from 'zod';
import type { AgentHandler, Content, NewEvent, SessionEvent, Turn } from '../../index.js';
import { invalid, validate } from '../../util/validate.js';
import { asBlocks, isContent } from '../shared/content.js';
import { type Mirror, Mirrors } from '../shared/mirror.js';
import { callable, toolOptionsShape } from '../shared/options.js';
import { finalError } from '../shared/provider-errors.js';
import { INTERRUPTED_RESULT } from '../shared/steps.js';
import { Approvals } from './approvals.js';
import { deferral, errorResult } from './entries.js';
import { checkOptions, checkSettingsFiles } from './options.js';
import { Progress, type StoredCall } from './progress.js';
import { Steps } from './steps.js';
import { runsSubAgent } from './tool-calls.js';
import { isResumable, type TurnPrompt } from './transcripts.js';
import { type Ending, type Start, TurnQuery } from './turn-query.js';

/** For `turnHandler`. */
export interface TurnHandlerOptions<Input extends NewEvent = SessionEvent> {
  /** Makes the prompt. By default it is the content of a `user_input`, and any other input fails its turn. */
  prompt?(turn: Turn<Input>): Content | Promise<Content>;
  /** The tools, by name, that are safe to run again after a crash has cut them off. */
  repeatableTools?: readonly string[];
  /** How long a question about a tool call stays open. After that the call is denied. The default is for ever. */
  approvalTimeoutMs?: number;
}

const optionsSchema = z.strictObject({
  prompt: callable.optional(),
  ...toolOptionsShape,
});

const NOT_RUN = 'This call was not run: its turn ended first.';
const NO_TOOL = 'This call was not run: its tool is no longer available.';
/** The reply of a turn that does not end with the model's words. */
const RESULT = 'claude-agent-sdk.result';

/** One run of the handler. It finds in the transcript where the turn is, and starts the SDK from there until it is done. */
class ClaudeTurn {
  readonly #turn: Turn;
  readonly #options: Options;
  readonly #settings: TurnHandlerOptions;
  readonly #mirror: Mirror<Progress>;
  readonly #steps: Steps;
  readonly #approvals: Approvals;
  readonly #promptOf: string;

  constructor(turn: Turn, options: Options, settings: TurnHandlerOptions, mirror: Mirror<Progress>) {
    this.#turn = turn;
    this.#options = options;
    this.#settings = settings;
    this.#mirror = mirror;
    this.#steps = new Steps(turn);
    this.#approvals = new Approvals(turn, { approvalTimeoutMs: settings.approvalTimeoutMs });
    this.#promptOf = turn.adapterCalls.digest('prompt');
  }

  async handle(): Promise<SessionEvent[]> {
    await this.#approvals.replay(await this.#read());
    await checkSettingsFiles(this.#options);
    for (;;) {
      const progress = await this.#closeCalls();
      const isBegun = progress.prompt?.promptOf === this.#promptOf && progress.responses > 0;
      if (isBegun && progress.answered && !progress.hasBackgroundWork) return this.#reply(progress);
      const { result, requests } = await (isBegun ? this.#goOn(progress) : this.#begin(progress));
      if (requests.length > 0) await this.#approvals.ask(requests, await this.#read());
      if (result) return this.#reply(await this.#read(), result);
    }
  }

  #read(): Promise<Progress> {
    return this.#mirror.read((progress) => progress, this.#turn.session);
  }

  async #add(entriesOf: (progress: Progress) => SessionStoreEntry[]): Promise<Progress> {
    await this.#mirror.write({ lease: this.#turn.lease }, (progress) => {
      const key = { projectKey: '', sessionId: progress.sessionId ?? '' };
      return progress.appending(key, entriesOf(progress), { uuid: '', promptOf: this.#promptOf });
    });
    return this.#read();
  }

  /** Gives a result to each call that will not run: those of an earlier turn, and those of this one that were cut off. */
  #closeCalls(): Promise<Progress> {
    const { repeatableTools = [] } = this.#settings;
    const mayRun = ({ name, started }: StoredCall): boolean =>
      !started || runsSubAgent(name) || repeatableTools.includes(name);
    return this.#add((progress) =>
      progress
        .open()
        .filter((call) => progress.prompt?.promptOf !== this.#promptOf || !mayRun(call))
        .map((call) => errorResult(call, call.started ? INTERRUPTED_RESULT : NOT_RUN)),
    );
  }

  async #begin(progress: Progress): Promise<Ending> {
    const { input } = this.#turn;
    const given = this.#settings.prompt
      ? await this.#settings.prompt(this.#turn)
      : input.type === 'user_input' && input.content;
    if (!isContent(given) || asBlocks(given).length === 0)
      throw invalid('turn.input', 'has no prompt. Send a user_input, or give turnHandler a `prompt` function');
    const entries = progress.load(undefined) ?? [];
    // A prompt that had no response is given again as the same entry, so that it stays one.
    const stored = progress.prompt?.promptOf === this.#promptOf ? progress.prompt : undefined;
    const before = stored
      ? entries.slice(
          0,
          entries.findIndex(({ uuid }) => uuid === stored.uuid),
        )
      : entries;
    const prompt = stored ?? { uuid: randomUUID(), promptOf: this.#promptOf };
    return this.#query(progress, prompt, before, { content: given }, this.#options);
  }

  /** The SDK resumes one deferred call for each process, so the open calls run one by one, in their order. */
  async #goOn(progress: Progress): Promise<Ending> {
    const [call, next] = progress.open();
    const { maxTurns } = this.#options;
    const left = maxTurns ? maxTurns - progress.responses : undefined;
    const isSpent = left !== undefined && left <= 0;
    if (isSpent && !call)
      throw finalError(
        Object.assign(new Error(`Reached maximum number of turns (${maxTurns})`), { code: 'error_max_turns' }),
      );

    const now = call ? await this.#add((each) => [deferral(call, each.load(undefined) ?? [])]) : progress;
    const start: Start = call ? { call, only: next !== undefined || isSpent } : { goOn: true };
    const options = { ...this.#options, maxTurns: isSpent ? undefined : left };
    const ending = await this.#query(now, now.prompt as TurnPrompt, now.load(undefined) ?? [], start, options);
    if (call && ending.unavailable) await this.#add(() => [errorResult(call, NO_TOOL)]);
    return ending;
  }

  #query(
    progress: Progress,
    prompt: TurnPrompt,
    entries: SessionStoreEntry[],
    start: Start,
    options: Options,
  ): Promise<Ending> {
    // The SDK refuses to begin a session under an id that it has used on this machine.
    const sessionId = (isResumable(entries) ? progress.sessionId : progress.summary?.sessionId) ?? randomUUID();
    const [turn, steps, approvals, mirror] = [this.#turn, this.#steps, this.#approvals, this.#mirror];
    const { repeatableTools = [] } = this.#settings;
    return new TurnQuery({
      turn,
      steps,
      approvals,
      mirror,
      repeatableTools,
      progress,
      prompt,
      sessionId,
      entries,
      start,
      options,
    }).run();
  }

  #reply(progress: Progress, result?: SDKResultMessage): SessionEvent[] {
    const isAnswered = progress.prompt?.promptOf === this.#promptOf && progress.responses > 0;
    const { structuredOutput } = progress;
    if (isAnswered && structuredOutput !== undefined) return [{ type: RESULT, structuredOutput }];
    if (!isAnswered)
      return result?.subtype === 'success' && result.result ? [{ type: RESULT, text: result.result }] : [];
    return progress.response
      .filter(({ event }) => asBlocks(event.content as Content).some(({ type }) => type === 'text'))
      .map((record) => this.#steps.calls.replyOf(record));
  }
}

/**
 * Makes a handler for `baton.agent` of the options for `query`, or of a function that gives them for each turn. Each
 * tool call is a step, and each permission prompt a question. The reply is the text of the model's last response.
 */
export function turnHandler<Input extends NewEvent = SessionEvent>(
  queryOptions: Options | ((turn: Turn<Input>) => Options | Promise<Options>) = {},
  options: TurnHandlerOptions<Input> = {},
): AgentHandler<Input> {
  validate(optionsSchema, options, 'options');
  if (typeof queryOptions !== 'function') checkTurnOptions(queryOptions);
  const mirrors = new Mirrors(() => new Progress());
  return async (turn) => {
    const given = checkTurnOptions(typeof queryOptions === 'function' ? await queryOptions(turn) : queryOptions);
    const [anyTurn, settings] = [turn as unknown as Turn, options as unknown as TurnHandlerOptions];
    return new ClaudeTurn(anyTurn, given, settings, mirrors.ofTurn(turn)).handle();
  };
}

function checkTurnOptions(options: Options): Options {
  validate(z.looseObject({}), options, 'options');
  checkOptions(options);
  if (options.resumeSessionAt)
    throw invalid('options.resumeSessionAt', 'leave it out: a turn goes on from the end of its session');
  return options;
}
