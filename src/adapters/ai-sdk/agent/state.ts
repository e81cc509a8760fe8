import { AsyncLocalStorage } from 'node:async_hooks';
import type { SessionEvent, Turn } from '../../../index.js';
import { messageOf } from '../../../util/errors.js';
import type { StepKeys } from '../../shared/steps.js';
import { asJson } from '../response.js';

/** A call of the model's latest response. */
export interface Call {
  key: string;
  id: string;
  name: string;
  /** As the model wrote it or a person edited it. What the tool's schema makes of it may differ from run to run. */
  input: unknown;
  edited?: boolean;
  /** Its result is stored, or will be by the step that runs it. */
  settled?: boolean;
  /** What the user's function said about its approval. */
  policy?: Promise<unknown>;
}

/** What the parts of the adapter share in one run of the handler. */
export class RunState {
  readonly turn: Turn;
  readonly keys: StepKeys;
  /** Resolves when the latest response is stored. Nothing may be done about a call before that. */
  calls: Promise<Call[]> = Promise.resolve([]);
  #failure: { error: unknown } | undefined;
  /** Streams pass the async context of the step that fed them on, and a turn refuses a call from inside a step. */
  readonly #inHandler = AsyncLocalStorage.snapshot();

  constructor(turn: Turn, keys: StepKeys) {
    this.turn = turn;
    this.keys = keys;
  }

  /** Makes a call of the turn. The SDK would show its failure to the model and go on, so the run remembers it. */
  async use<Result>(call: (turn: Turn) => Promise<Result>): Promise<Result> {
    this.throwIfFailed();
    try {
      return await this.#inHandler(call, this.turn);
    } catch (error) {
      this.#failure ??= { error };
      throw error;
    }
  }

  throwIfFailed(): void {
    this.turn.signal.throwIfAborted();
    if (this.#failure) throw this.#failure.error;
  }

  /** Some providers repeat an id even within a response, so it is the first such call without a result. */
  async find(id: string): Promise<Call | undefined> {
    return (await this.calls).find((call) => call.id === id && !call.settled);
  }

  /** Stores the result of a call that did not run here. */
  async settle(call: Call | undefined, result: Omit<SessionEvent, 'type'>): Promise<void> {
    if (!call || call.settled) return;
    call.settled = true;
    await this.use((turn) => turn.append(`${call.key}:result`, { ...result, type: 'tool_result', id: call.id }));
  }

  /** Runs a function of the user's once in the turn, so that a replay takes the same way. A throw is its result too. */
  async once(key: string, fn: () => unknown): Promise<unknown> {
    const run = async (): Promise<{ value?: unknown; thrown?: string }> => {
      try {
        return asJson({ value: await fn() });
      } catch (error) {
        return { thrown: messageOf(error) };
      }
    };
    const { value, thrown } = await this.use((turn) => turn.step(key, run, { repeatable: true }));
    if (thrown !== undefined) throw new Error(thrown);
    return value;
  }
}
