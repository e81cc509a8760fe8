import { setTimeout as sleep } from 'node:timers/promises';
import {
  type HookCallbackMatcher,
  type HookInput,
  type HookJSONOutput,
  type Options,
  type Query,
  query,
  type SDKAssistantMessageError,
  type SDKMessage,
  type SDKResultMessage,
  type SDKUserMessage,
  type SessionStoreEntry,
} from '@anthropic-ai/claude-agent-sdk';
import type { Content, Turn } from '../../index.js';
import { messageOf } from '../../util/errors.js';
import type { Mirror } from '../shared/mirror.js';
import { finalError } from '../shared/provider-errors.js';
import type { Approvals, Request } from './approvals.js';
import { failureOf } from './failures.js';
import { bareMode } from './options.js';
import type { Progress, StoredCall } from './progress.js';
import { type QueryState, Recorder } from './recorder.js';
import { Responses } from './responses.js';
import { sharedServers } from './shared-server.js';
import type { Steps } from './steps.js';
import { ENTRY_WAIT_MS, never, ToolCalls } from './tool-calls.js';
import { isResumable, type TurnPrompt } from './transcripts.js';
import { withOwnHooks } from './user-hooks.js';

/** What a query is to do first: take the prompt, run a call that has no result, or let the model go on. */
export type Start =
  | { content: Content }
  | { call: StoredCall /** The model is not to be called after it. */; only: boolean }
  | { goOn: true };

export interface QueryPlan {
  turn: Turn;
  steps: Steps;
  approvals: Approvals;
  options: Options;
  repeatableTools: readonly string[];
  mirror: Mirror<Progress>;
  progress: Progress;
  prompt: TurnPrompt;
  sessionId: string;
  entries: SessionStoreEntry[];
  start: Start;
}

/** With neither a result nor a request, the query has only run its call. */
export interface Ending {
  result?: SDKResultMessage;
  requests: Request[];
  /** The tool of its call no longer exists. */
  unavailable: boolean;
}

/** Control requests that the SDK's types describe, and whose methods they do not yet declare. */
interface Listings {
  getHooksListing(): Promise<{ bareMode?: unknown }>;
  listPermissionRules(): Promise<{ state: { rules: { behavior: string; rule: string }[] } }>;
}

const GO_ON = 'Continue from where you left off.';
/** How long the SDK gets to find by itself that the turn was cut off, and to store a call that it has run. */
const RESUME_WAIT_MS = 20_000;
const INTERRUPT_WAIT_MS = 1_000;
/** A hook that times out would let the SDK go on. */
const HOOK_TIMEOUT_SECONDS = 2_000_000;

/** Whether a rule such as `Bash(ls:*)`, `mcp__shop` or `mcp__shop__*` is about this tool. */
function isAbout(rule: string, tool: string): boolean {
  const [name = ''] = rule.split('(');
  return name.endsWith('*') ? tool.startsWith(name.slice(0, -1)) : tool === name || tool.startsWith(`${name}__`);
}

/** Given both, the SDK warns in every query that `canUseTool` is not asked about `allowedTools`, which is as intended. */
function allowedAsFlag({ allowedTools = [], canUseTool, skills, extraArgs }: Options): Options {
  // For `skills` the SDK sets this flag itself.
  if (canUseTool || skills || allowedTools.length === 0) return {};
  return { allowedTools: undefined, extraArgs: { allowedTools: allowedTools.join(','), ...extraArgs } };
}

/** One process of the SDK, within a run of the turn's handler. */
export class TurnQuery implements QueryState {
  readonly #closing = new AbortController();
  readonly closed: AbortSignal = this.#closing.signal;
  readonly #plan: QueryPlan;
  readonly #recorder: Recorder;
  readonly #responses: Responses;
  readonly #tools: ToolCalls;
  readonly #abort = new AbortController();
  #query: (Query & Listings) | undefined;
  #failure: { error: unknown } | undefined;
  #result: SDKResultMessage | undefined;
  #errorKind: SDKAssistantMessageError | undefined;
  /** The SDK has come to its first prompt, be it one of its own making. */
  #begun = false;
  /** The SDK has come to any hook. */
  #isAtWork = false;
  #timesUnavailable = 0;

  constructor(plan: QueryPlan) {
    const { turn, steps, options } = plan;
    this.#plan = plan;
    this.#recorder = new Recorder({ ...plan, lease: turn.lease }, this);
    this.#responses = new Responses(steps, this.#recorder, this, options.includePartialMessages === true);
    this.#tools = new ToolCalls({
      ...plan,
      recorder: this.#recorder,
      query: this,
      canUseTool: options.canUseTool,
      hasRule: async (tool) => {
        const rules = (await this.#query?.listPermissionRules())?.state.rules ?? [];
        return rules.some(({ behavior, rule }) => behavior !== 'ask' && isAbout(rule, tool));
      },
    });
  }

  /** An abort alone only closes the SDK's input, after which it lets a running tool finish and calls the model again. */
  readonly close = (): void => {
    if (this.closed.aborted) return;
    this.#closing.abort();
    const interrupted = (async () => this.#query?.interrupt())().catch(() => undefined);
    void Promise.race([interrupted, sleep(INTERRUPT_WAIT_MS, undefined, { ref: false })]).then(() =>
      this.#abort.abort(),
    );
  };

  readonly fail = (error: unknown): void => {
    if (!this.closed.aborted) this.#failure = { error };
    this.close();
  };

  /** Resolves when the process has ended. */
  async run(): Promise<Ending> {
    const { turn, options } = this.#plan;
    const own = options.abortController?.signal;
    for (const signal of [turn.signal, turn.lease.signal, own ?? []].flat()) {
      const fail = (): void => this.fail(signal === own ? finalError(signal.reason) : signal.reason);
      if (signal.aborted) fail();
      signal.addEventListener('abort', fail, { signal: this.closed });
    }
    let thrown: unknown = new Error("The SDK's process ended without a result.");
    try {
      if (!this.closed.aborted)
        this.#query = query({ prompt: this.#input(), options: this.#options() }) as Query & Listings;
      for await (const message of this.#query ?? []) if (!this.closed.aborted) this.#take(message);
    } catch (error) {
      thrown = error;
    }
    await this.#recorder.flushed();
    const result = this.closed.aborted ? undefined : this.#result;
    const failure = result ? failureOf(result, this.#errorKind) : thrown;
    if (failure) this.fail(failure);
    this.close();
    if (this.#failure) this.#responses.abandon(messageOf(this.#failure.error));
    else this.#responses.finish();
    await this.#tools.ended();
    if (this.#failure) throw this.#failure.error;
    return { result, requests: this.#tools.requests, unavailable: this.#timesUnavailable > 1 };
  }

  #options(): Options {
    const { options, start, entries, sessionId } = this.#plan;
    const hook = (fields?: Partial<HookCallbackMatcher>): HookCallbackMatcher[] => [
      {
        hooks: [(input, _, { signal }) => this.#hook(input, signal).catch((error: unknown) => this.#failed(error))],
        timeout: HOOK_TIMEOUT_SECONDS,
        ...fields,
      },
    ];
    const own = {
      UserPromptSubmit: hook(),
      PreToolUse: hook({ onFailure: 'block' }),
      PostToolUse: hook(),
      PostToolUseFailure: hook(),
      PostToolBatch: hook(),
    };
    const resumes = { CLAUDE_CODE_RESUME_INTERRUPTED_TURN: 'goOn' in start ? '1' : undefined };
    return {
      ...options,
      ...allowedAsFlag(options),
      ...(isResumable(entries) ? { resume: sessionId } : { sessionId }),
      env: { ...(options.env ?? process.env), ...resumes },
      sessionStore: this.#recorder,
      sessionStoreFlush: 'eager',
      includePartialMessages: true,
      abortController: this.#abort,
      mcpServers: sharedServers(options.mcpServers),
      canUseTool: options.permissionPromptToolName ? undefined : this.#tools.canUseTool,
      hooks: withOwnHooks(options.hooks, own, () => !('content' in start) && !this.#result),
    };
  }

  #failed(error: unknown): Promise<never> {
    this.fail(error);
    return never();
  }

  /** It lasts until the first result, since the SDK closes the process's input when it has ended. */
  async *#input(): AsyncGenerator<SDKUserMessage> {
    const content = await this.#firstMessage().catch(this.fail);
    const { start, prompt } = this.#plan;
    const uuid = 'content' in start ? prompt.uuid : undefined;
    if (content !== undefined && !this.closed.aborted)
      yield { type: 'user', message: { role: 'user', content }, parent_tool_use_id: null, uuid } as SDKUserMessage;
    await this.#recorder.until(() => this.#result);
  }

  async #firstMessage(): Promise<Content | undefined> {
    const { start, progress } = this.#plan;
    // The SDK reads its input before `query` has returned.
    await Promise.resolve();
    const sdk = this.#query as Query & Listings;
    await sdk.initializationResult();
    // Only Claude Code knows every place that can turn bare mode on.
    if ((await sdk.getHooksListing()).bareMode) throw bareMode('settings');
    if ('content' in start) return start.content;
    // The tool of an in-process server is not there yet when the SDK first looks. An empty prompt has it look again.
    if ('call' in start) {
      await this.#recorder.until(() => this.#timesUnavailable > 0 || this.#isAtWork, RESUME_WAIT_MS);
      return this.#isAtWork ? undefined : [];
    }
    if (progress.answered || progress.endsInResponse) return GO_ON;
    return (await this.#recorder.until(() => this.#isAtWork, RESUME_WAIT_MS)) ? undefined : GO_ON;
  }

  async #hook(input: HookInput, withdrawn: AbortSignal): Promise<HookJSONOutput> {
    const recorder = this.#recorder;
    const isMain = input.agent_id === undefined;
    this.#isAtWork = true;
    recorder.changed();
    switch (input.hook_event_name) {
      case 'PreToolUse':
        return this.#tools.admit(input, withdrawn, () => isMain && this.#responses.finish());
      case 'PostToolUse':
      case 'PostToolUseFailure':
        await this.#tools.returned(input.tool_use_id, input.tool_input);
        return {};
      case 'PostToolBatch': {
        const ids = input.tool_calls.map(({ tool_use_id: id }) => id);
        await recorder.until(() => ids.every((id) => recorder.progress.latest(id)?.result), ENTRY_WAIT_MS);
        break;
      }
      default:
        await this.#beforePrompt();
    }
    // The model is called next.
    if (this.closed.aborted || this.#tools.requests.length > 0) return never();
    await (isMain ? this.#responses.begin() : this.#plan.steps.calls.admit());
    return {};
  }

  /** The SDK comes to a prompt after the call that it was resumed for, and before it calls the model. */
  async #beforePrompt(): Promise<void> {
    const { start } = this.#plan;
    if ('call' in start && !this.#begun) {
      if (!(await this.#recorder.until(() => this.#recorder.progress.latest(start.call.id)?.result, RESUME_WAIT_MS)))
        throw new Error(`The SDK was resumed to call ${start.call.name}, and did not.`);
      if (start.only) this.close();
    }
    this.#begun = true;
  }

  #take(message: SDKMessage): void {
    if (message.type === 'stream_event' && !message.parent_tool_use_id) this.#responses.addEvent(message.event);
    else if (message.type === 'assistant' && !message.parent_tool_use_id) {
      this.#errorKind = message.error;
      this.#responses.addMessage(message);
    } else if (message.type === 'system' && message.subtype === 'task_started' && message.tool_use_id)
      this.#tools.subAgentBegan(message.task_id, message.tool_use_id, message.is_backgrounded === true);
    else if (message.type === 'result' && message.terminal_reason === 'tool_deferred_unavailable') {
      if (++this.#timesUnavailable > 1) this.close();
      this.#recorder.changed();
    } else if (message.type === 'result') {
      this.#result = message;
      if (!message.is_error) this.#responses.finish();
      this.#recorder.changed();
    }
  }
}
