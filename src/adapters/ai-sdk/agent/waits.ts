import type { AssistantContent, ModelMessage, ToolApprovalRequest, ToolCallPart, ToolContent, ToolSet } from 'ai';
import { asSchema } from 'ai';
import { fieldsOf, isFields } from '../../../util/objects.js';
import { type ApprovalOptions, askApproval, deniedResult } from '../../shared/approvals.js';
import { modelOutputOf } from './history.js';
import type { Call, RunState } from './state.js';
import { outputResult } from './tools.js';

type Answer = ToolContent[number];
type Part = Exclude<AssistantContent, string>[number];

/** The calls at which the SDK has stopped, and what it takes to go on from them. */
export class Waits {
  readonly #state: RunState;
  readonly #tools: ToolSet;
  readonly #options: ApprovalOptions;

  constructor(state: RunState, tools: ToolSet, options: ApprovalOptions) {
    this.#state = state;
    this.#tools = tools;
    this.#options = options;
  }

  /**
   * Asks about each open call of the last response, all at once, and gives the parts of the message that answers them.
   * Without a `browser` to run it, a tool that has no `execute` ends the turn, as it ends the SDK's loop.
   */
  async answers(messages: ModelMessage[], browser: boolean): Promise<Answer[]> {
    const { content = [] } = messages.findLast(({ role }) => role === 'assistant') ?? {};
    const parts = typeof content === 'string' ? [] : (content as Part[]);
    const made = parts.filter((part) => part.type === 'tool-call');
    const requests = parts.filter((part) => part.type === 'tool-approval-request');
    const open = (await this.#state.calls).filter(({ settled }) => !settled);

    const asked = made.flatMap((part): (() => Promise<Answer[]>)[] => {
      const request = requests.find((each) => each.toolCallId === part.toolCallId && !fieldsOf(each).isAutomatic);
      const call = open.find(({ id }) => id === part.toolCallId);
      if (request && part.providerExecuted) return [() => this.#approveForProvider(part, request)];
      if (!call) return [];
      const inBrowser = !this.#tools[call.name]?.execute;
      if (request) return [() => this.#approve(call, part, request, inBrowser && browser)];
      return inBrowser && browser ? [() => this.#result(call)] : [];
    });
    if (asked.length === 0) return [];
    const answers = (await Promise.all(asked.map((ask) => ask()))).flat();
    return [...answers, ...(await this.#notRun(open))];
  }

  async #approve(call: Call, part: ToolCallPart, request: ToolApprovalRequest, inBrowser: boolean): Promise<Answer[]> {
    const state = this.#state;
    const { approvalId } = request;
    const decision = await state.use((turn) => askApproval(turn, `${call.key}:approval`, call, this.#options));
    if (!decision.approved) {
      await state.settle(call, deniedResult(call.id, decision.message));
      return [{ type: 'tool-approval-response', approvalId, approved: false, reason: decision.message }];
    }
    if (decision.edited) {
      Object.assign(call, { input: decision.input, edited: true });
      // The SDK checks the input against the schema again, and tells the model if it does not fit.
      const parsed = await asSchema(this.#tools[call.name]?.inputSchema).validate?.(decision.input);
      part.input = parsed?.success ? parsed.value : decision.input;
      request.inputSchemaInput = decision.input;
    }
    const result = inBrowser ? await this.#result(call) : [];
    return [{ type: 'tool-approval-response', approvalId, approved: true }, ...result];
  }

  /** The provider runs the call that it asked about, so an edit cannot be honoured and denies it. */
  async #approveForProvider(part: ToolCallPart, { approvalId }: ToolApprovalRequest): Promise<Answer[]> {
    const call = { id: part.toolCallId, name: part.toolName, input: part.input };
    const key = `${this.#state.keys.ofCall(call)}:approval`;
    const decision = await this.#state.use((turn) => askApproval(turn, key, call, this.#options));
    const approved = decision.approved && !decision.edited;
    const edit = decision.approved && `Call it with this input instead: ${JSON.stringify(decision.input)}`;
    const reason = approved ? undefined : edit || fieldsOf(decision).message;
    return [{ type: 'tool-approval-response', approvalId, approved, reason, providerExecuted: true } as Answer];
  }

  /** The answer is `{ output }` or `{ errorText }`, as the client has it. Any other value is the output itself. */
  async #result(call: Call): Promise<Answer[]> {
    const { key, id, name } = call;
    const { approvalTimeoutMs: timeoutMs } = this.#options;
    const question = { prompt: `What is the result of ${name}?`, data: { name }, call: id, timeoutMs };
    const answer = await this.#state.use((turn) => turn.ask(`${key}:output`, question));
    const { errorText } = answer === undefined ? { errorText: 'Nobody gave its result in time.' } : fieldsOf(answer);
    if (typeof errorText === 'string') return [await this.#fail(call, errorText)];
    const content = isFields(answer) && 'output' in answer ? answer.output : answer;
    await this.#state.settle(call, outputResult(content));
    const output = await modelOutputOf(this.#tools[name], { toolCallId: id, input: call.input, output: content });
    return [{ type: 'tool-result', toolCallId: id, toolName: name, output }];
  }

  /** The model is about to be called again, which needs a result for every call. */
  #notRun(open: Call[]): Promise<Answer[]> {
    const left = open.filter(({ name, settled }) => !settled && !this.#tools[name]?.execute);
    return Promise.all(left.map((call) => this.#fail(call, 'This call was not run: there is no browser to run it.')));
  }

  async #fail(call: Call, value: string): Promise<Answer> {
    await this.#state.settle(call, { content: value, isError: true });
    return { type: 'tool-result', toolCallId: call.id, toolName: call.name, output: { type: 'error-text', value } };
  }
}
