import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as nextTask } from 'node:timers/promises';
import type { AgentInputItem, ModelResponse } from '@openai/agents';
import { isStepFailure, type SessionEvent, type StepContext, type Turn } from '../../../index.js';
import { hasCode } from '../../../util/errors.js';
import { type Fields, fieldsOf } from '../../../util/objects.js';
import { invalid } from '../../../util/validate.js';
import { type ApprovalOptions, askApproval, type Decision, deniedResult } from '../../shared/approvals.js';
import { providerError } from '../../shared/provider-errors.js';
import { rebuild } from '../../shared/remainder.js';
import { INTERRUPTED_RESULT, StepKeys } from '../../shared/steps.js';
import { contentOf, storable } from '../events.js';
import { CallIds } from './call-ids.js';
import { applyChange, watchContext } from './context.js';
import { type Call, callOf, responseFields, responseIn, withInput } from './items.js';
import { Listeners } from './listeners.js';
import { NOT_RUN } from './turn-items.js';

/** What the runs of one turn's agents share. */
export interface TurnState {
  turn: Turn;
  options: ApprovalOptions & { stream?: boolean; repeatableTools?: readonly string[] };
  /** The keys that the log had when the handler began. */
  known: Set<string>;
  /** The approval policies that are being asked. */
  policies: Set<Promise<unknown>>;
  /** Ends the turn. Throwing is not enough in a tool, whose errors the SDK may pass to the model. */
  fail(error: unknown): void;
}

/** A call of the model's latest response. */
export interface OpenCall extends Call {
  key: string;
  type: AgentInputItem['type'];
  taken?: true;
  edited?: boolean;
}

/** Whether a call needs a person's approval, or why it is refused without one. */
export type Policy = () => Promise<boolean | { refused: string }>;

/** Inside a step the SDK is left alone. Inside an agent's tool, `subAgent` is the run that the SDK is about to start. */
export const current = new AsyncLocalStorage<{ inStep?: true; subAgent?: AgentRun }>();

/** One `run` of the SDK, of the main agent or a sub-agent, with each thing that it does as a step of the turn. */
export class AgentRun {
  readonly state: TurnState;
  readonly listeners: Listeners;
  /** The stored event of the model's latest response. */
  response: SessionEvent | undefined;
  readonly #keys: StepKeys;
  readonly #ids: CallIds;
  readonly #sidechain: true | undefined;
  readonly #edits: { call: Call; input: unknown }[] = [];
  readonly #failed = new AbortController();
  #calls: OpenCall[] = [];

  /** A sub-agent's run is `under` the key of the call for it. */
  constructor(state: TurnState, history: AgentInputItem[], under?: string) {
    this.#ids = new CallIds(history);
    this.state = state;
    this.listeners = new Listeners(state.known.has(new StepKeys(under).next('model')));
    this.#keys = new StepKeys(under);
    this.#sidechain = under === undefined ? undefined : true;
  }

  get streams(): boolean {
    return this.state.options.stream === true && !this.#sidechain;
  }

  async model(name: string | undefined, fn: (step: StepContext) => Promise<ModelResponse>): Promise<ModelResponse> {
    this.listeners.replaying = true;
    const event = await this.#modelStep('model', async (step) => {
      this.listeners.replaying = false;
      const given = await fn(step);
      const fields = responseFields({ ...given, output: this.#ids.makeUnique(given.output) });
      return { ...fields, model: name, sidechain: this.#sidechain };
    });
    const response = responseIn(event);
    this.response = event;
    this.#calls = response.output.flatMap((item) => {
      const call = callOf(item);
      return call ? { ...call, type: item.type, key: this.#keys.ofCall(call) } : [];
    });
    for (const call of this.#calls) this.#ids.add(call);
    return response;
  }

  /** A guardrail often asks a model, and may answer differently each time, so its verdict is kept in the same way. */
  async guardrail<Verdict>(name: string, context: unknown, fn: () => Promise<Verdict>): Promise<Verdict> {
    let ran = false;
    const event = await this.#modelStep(`guardrail ${name.slice(0, 100)}`, async () => {
      const change = watchContext(context);
      const { tripwireTriggered, outputInfo } = fieldsOf(await fn());
      ran = true;
      const verdict = { tripwireTriggered: Boolean(tripwireTriggered), outputInfo: storable(outputInfo) };
      return { content: [], sidechain: true, guardrail: name, verdict, context: change() };
    });
    if (!ran) applyChange(context, event.context);
    return rebuild(event.verdict, undefined) as Verdict;
  }

  /** The call of the latest response that the SDK has come to. */
  take(matches: (call: OpenCall) => boolean): OpenCall {
    const call = this.#calls.find((each) => !each.taken && matches(each));
    if (call) return Object.assign(call, { taken: true });
    const error = invalid('tool', 'was called for no call of the model. Only the runner may call it');
    this.state.fail(error);
    throw error;
  }

  /**
   * Resolves why the call may not run, if so, and otherwise leaves it with the input to run with. What was once asked,
   * begun or refused is not put to the policy again, which may have changed.
   */
  async approve(call: OpenCall, policy: Policy): Promise<string | undefined> {
    const { known, policies } = this.state;
    if (!known.has(`${call.key}:approval`)) {
      if (known.has(call.key)) return undefined;
      if (known.has(`${call.key}:result`)) return this.#deny(call, NOT_RUN);
      const asked = policy();
      policies.add(asked);
      const verdict = await asked.finally(() => policies.delete(asked));
      if (verdict === false) return undefined;
      if (verdict !== true) return this.#deny(call, verdict.refused);
      // The turn suspends once it has a question, so the other calls must have come to theirs.
      await nextTask();
      await Promise.allSettled(policies);
    }
    const decision = await this.ask(call.key, call, call.type === 'function_call');
    if (!decision.approved) return this.#deny(call, decision.message);
    if (decision.edited) this.#edits.push({ call: { ...call }, input: decision.input });
    Object.assign(call, { input: decision.input, edited: decision.edited });
    return undefined;
  }

  /** When another call fails the run, the SDK waits for this one, and nobody would act on its answer. */
  ask(key: string, call: Omit<Call, 'id'> & { id?: string }, editable: boolean): Promise<Decision> {
    const { turn, options } = this.state;
    const { signal } = this.#failed;
    const failed = new Promise<never>((_, reject) => {
      if (signal.aborted) reject(signal.reason);
      signal.addEventListener('abort', () => reject(signal.reason));
    });
    return Promise.race([this.#own(askApproval(turn, `${key}:approval`, call, { ...options, editable })), failed]);
  }

  keyOf(call: Omit<Call, 'id'>): string {
    return this.#keys.ofCall(call);
  }

  failCalls(error: unknown): void {
    this.#failed.abort(error);
  }

  /** Runs a call once. `fn` gives the fields of its result, and this resolves them as they are stored. */
  async tool(call: OpenCall, context: unknown, fn: (step: StepContext) => Promise<Fields>): Promise<Fields> {
    const { turn, options } = this.state;
    let ran = false;
    const run = async (step: StepContext): Promise<Fields> => {
      ran = true;
      const change = watchContext(context);
      this.listeners.running(call.id);
      this.listeners.started(call.id);
      return { ...(await current.run({ inStep: true }, fn, step)), context: change() };
    };
    const repeatable = options.repeatableTools?.includes(call.name);
    try {
      const event = await this.#own(
        turn.tool(call.key, { ...call, sidechain: this.#sidechain }, run, { asEvent: true, repeatable }),
      );
      if (!ran) applyChange(context, event.context);
      this.listeners.replaying &&= !ran;
      return event;
    } catch (error) {
      if (hasCode(error, 'STEP_INTERRUPTED')) return { content: INTERRUPTED_RESULT, isError: true };
      if (hasCode(error, 'TOO_LARGE') && !this.state.turn.signal.aborted)
        return { content: error.message, isError: true };
      throw error;
    }
  }

  /** A sub-agent's call is no step, since steps do not nest. It runs again in a replay, and finds its own steps done. */
  async subAgent(call: OpenCall, fn: (subAgent: AgentRun) => Promise<Fields>): Promise<Fields> {
    const { id, name, input, key, edited } = call;
    await this.#append(key, { type: 'tool_use', id, name, input, edited: edited || undefined });
    if (!this.state.known.has(key)) this.listeners.started(id);
    if (!this.state.known.has(`${key}:result`)) this.listeners.running(id);
    const fields = await fn(new AgentRun(this.state, [], key));
    await this.#append(`${key}:result`, { ...fields, type: 'tool_result', id });
    return fields;
  }

  /** Stores the results that the SDK gave by itself, as for an unknown tool or an input that is not JSON. */
  async settleCalls(items: AgentInputItem[]): Promise<void> {
    for (const { id, key } of this.#calls.splice(0).filter(({ taken }) => !taken)) {
      const { type, output } = fieldsOf(items.findLast((item) => fieldsOf(item).callId === id));
      const content = type === 'function_call_result' ? contentOf(output) : NOT_RUN;
      await this.#append(`${key}:result`, { type: 'tool_result', id, content, isError: true });
    }
  }

  /** The items, with each call that a person edited as it ran. */
  withEdits(given: AgentInputItem[]): AgentInputItem[] {
    const items = [...given];
    for (const { call, input } of this.#edits) {
      const at = items.findLastIndex((item) => item.type === 'function_call' && item.callId === call.id);
      if (at >= 0) items[at] = withInput(items[at] as AgentInputItem, input);
    }
    return items;
  }

  async #deny({ id, key }: OpenCall, message: string): Promise<string> {
    await this.#append(`${key}:result`, deniedResult(id, message));
    return message;
  }

  #modelStep(kind: string, fn: (step: StepContext) => Promise<Fields>): Promise<SessionEvent> {
    const call = (step: StepContext): Promise<Fields> =>
      current.run({ inStep: true }, fn, step).catch((error: unknown) => Promise.reject(providerError(error)));
    return this.#own(this.state.turn.model(this.#keys.next(kind), call)) as Promise<SessionEvent>;
  }

  #append(key: string, event: SessionEvent): Promise<void> {
    this.listeners.replaying &&= this.state.known.has(key);
    return this.#own(this.state.turn.append(key, { ...event, sidechain: this.#sidechain }));
  }

  /** A step's stored failure is the SDK's to deal with. Any other error is the turn's own, and ends it. */
  #own<Result>(call: Promise<Result>): Promise<Result> {
    return call.catch((error: unknown) => {
      if (!isStepFailure(error)) this.state.fail(error);
      throw error;
    });
  }
}
