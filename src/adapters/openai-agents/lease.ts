import {
  type Agent,
  type AgentOutputType,
  type Model,
  RunState,
  type RunToolApprovalItem,
  type Tool,
} from '@openai/agents';
import { BatonError, type Lease, type SessionEvent } from '../../index.js';
import { failedWith } from '../shared/errors.js';
import { Mirror } from '../shared/mirror.js';
import { rebuild, remainder } from '../shared/remainder.js';
import { by, digest, inputOf } from './events.js';
import type { History } from './history.js';
import { Journal } from './journal.js';
import { type Recorded, recordedModel } from './model.js';
import { type Edit, HistorySession } from './session.js';

/** What `turn` needs of a run's result, streamed or not. */
export interface Outcome {
  readonly interruptions?: RunToolApprovalItem[];
  readonly state: { toString(): string };
  readonly completed?: Promise<void>;
}

/** The history as the turn under way has changed it, with the events that will store that. */
interface Draft {
  history: History;
  events: SessionEvent[];
  turn: number;
}

const INTERRUPTED =
  'This call was cut off before its result was stored, so it may have had its effect. Check before repeating it.';

/** A `Session` bound to a lease. A host that has lost the session can neither write nor start another tool. */
export class LeasedSession extends HistorySession {
  readonly #lease: Lease;
  readonly #mirror: Mirror<Journal>;
  #draft: Draft | undefined;
  #busy = false;

  constructor(lease: Lease) {
    super(lease.session.id);
    this.#lease = lease;
    this.#mirror = new Mirror(lease.session, () => new Journal());
  }

  /**
   * Makes one run, and stores its items, its state if it waits for an approval, and `ack` in one batch. If it throws
   * or its host dies, the history is as before, and the same run again repeats no finished tool.
   */
  async turn<Result extends Outcome>(
    run: (options: { session: LeasedSession; signal: AbortSignal }) => Promise<Result>,
    { ack }: { ack?: number } = {},
  ): Promise<Result> {
    if (this.#busy) throw this.#misuse('A turn is under way. Wait for it before the next.');
    this.#busy = true;
    const lease = this.#lease;
    try {
      const draft = await this.#mirror.read(
        ({ history, turns }): Draft => ({ history: history.copy(), events: [], turn: turns }),
      );
      // An approved tool starts before anything is written.
      await lease.renew();
      this.#draft = draft;
      const result = await run({ session: this, signal: lease.signal });
      await result.completed;
      const pause = await this.#ask(result, draft);
      const events = [...draft.events, { type: 'openai-agents.turn', by, ...pause }];
      await this.#mirror.write({ lease }, () => ({ events, ack }));
      return result;
    } catch (error) {
      // The runner wraps the loss of the lease in errors of its own.
      lease.signal.throwIfAborted();
      throw error;
    } finally {
      this.#draft = undefined;
      this.#busy = false;
    }
  }

  /** The state of the run that waited for an approval, with the answer applied. Undefined while there is no answer. */
  async resume<Context, Output extends AgentOutputType>(
    agent: Agent<Context, Output>,
  ): Promise<RunState<Context, Agent<Context, Output>> | undefined> {
    const [pause, answer] = await this.#mirror.read(
      ({ pause, answers }) => [pause, pause && answers.get(pause.question)] as const,
    );
    if (!pause || answer === undefined) return undefined;
    const state = await RunState.fromString<Context, Agent<Context, Output>>(
      agent,
      JSON.stringify(rebuild(pause.rest, pause.items)),
    );
    const call = state.getInterruptions().find((each) => pause.question.endsWith(callKey(each)));
    if (call && answer === 'approve') state.approve(call);
    else if (call) state.reject(call);
    return state;
  }

  /** The model, with each response that calls a tool stored under the lease before the tool can start. */
  model(model: Model | Promise<Model>): Model {
    return recordedModel(model, {
      find: (request) =>
        this.#mirror.read(({ responses }) => rebuild(responses.get(request), undefined) as Recorded | undefined),
      keep: (request, response) => {
        this.#current();
        const event = { type: 'openai-agents.response', by, request, rest: remainder(response, undefined) };
        return this.#mirror.write({ lease: this.#lease }, () => ({ events: [event] }));
      },
    });
  }

  /**
   * The tools, with each call of a function tool as a step. One that was cut off is reported to the model, unless it is
   * `repeatable`, when it runs again.
   */
  tools<Context>(tools: Tool<Context>[], { repeatable = false }: { repeatable?: boolean } = {}): Tool<Context>[] {
    return tools.map((tool) => {
      if (tool.type !== 'function') return tool;
      const invoke: typeof tool.invoke = async (context, input, details) => {
        const key = `openai-agents:${this.#current().turn}:${digest([details?.toolCall?.callId, tool.name, input])}`;
        let ran: { output: unknown } | undefined;
        const work = async (): Promise<unknown> => {
          ran = { output: await tool.invoke(context, input, details) };
          return storable(ran.output);
        };
        try {
          const stored = await this.#lease.step(key, work, { repeatable });
          return ran ? ran.output : rebuild(stored, undefined);
        } catch (error) {
          if (!failedWith(error, 'STEP_INTERRUPTED')) throw error;
          return INTERRUPTED;
        }
      };
      const wrapped = { value: invoke, enumerable: true, writable: true, configurable: true };
      return Object.create(Object.getPrototypeOf(tool), { ...Object.getOwnPropertyDescriptors(tool), invoke: wrapped });
    });
  }

  protected async look(): Promise<History> {
    return this.#draft?.history ?? this.#mirror.read(({ history }) => history);
  }

  protected async edit(edit: Edit): Promise<void> {
    const draft = this.#draft;
    if (!draft) return this.#mirror.write({ lease: this.#lease }, ({ history }) => ({ events: edit(history) }));
    for (const event of edit(draft.history)) {
      draft.history.apply(event);
      draft.events.push(event);
    }
  }

  /** The question opens before the turn is stored. A host that dies in between leaves a turn that asks the same. */
  async #ask(
    { interruptions, state }: Outcome,
    { history, turn }: Draft,
  ): Promise<{ question: string; rest: unknown } | undefined> {
    const call = interruptions?.[0];
    if (!call) return undefined;
    const id = `approval-${turn}-${callKey(call)}`;
    if (!(await this.#mirror.read(({ answers }) => answers.has(id)))) {
      const data = { tool: call.name, input: inputOf(call.arguments) };
      await this.#lease.ask({ id, prompt: `May the agent call ${call.name}?`, choices: ['approve', 'reject'], data });
    }
    return { question: id, rest: remainder(JSON.parse(state.toString()), history.items) };
  }

  #current(): Draft {
    if (!this.#draft)
      throw this.#misuse("This session's model and tools work only in a turn. Call run inside session.turn().");
    return this.#draft;
  }

  #misuse(message: string): BatonError {
    return new BatonError('INVALID_TRANSITION', message, { session: this.#lease.session.id });
  }
}

function callKey({ rawItem, name, arguments: input }: RunToolApprovalItem): string {
  return digest(['callId' in rawItem ? rawItem.callId : rawItem.id, name, input]);
}

/** A tool may return dates and the like, which the model is given as JSON. */
function storable(output: unknown): unknown {
  const text = JSON.stringify(remainder(output, undefined));
  return text === undefined ? undefined : JSON.parse(text);
}
