import { AIMessage } from '@langchain/core/messages';
import type { Interrupt } from '@langchain/langgraph';
import type { ToolCall } from '../../../index.js';
import { fieldsOf } from '../../../util/objects.js';

/** An `interrupt` that has no answer yet, as the turn stores it. */
export interface Pause {
  /** The id of the task, or the key of the tool call, whose next `interrupt` gets the answer. */
  owner: string;
  value: unknown;
  /** The JSON Schema of the answer. */
  schema?: unknown;
  /** The id of the tool call in which it was raised. */
  call?: string;
  /** For a review of calls, those of the last response. */
  calls?: ToolCall[];
}

export function interruptsIn(error: unknown): Interrupt[] | undefined {
  const { name, interrupts } = fieldsOf(error);
  return (name === 'GraphInterrupt' || name === 'NodeInterrupt') && Array.isArray(interrupts) ? interrupts : undefined;
}

/** The calls of a state's last response. */
export function lastCallsIn(state: unknown): ToolCall[] {
  const { messages } = fieldsOf(state);
  const response = Array.isArray(messages) ? messages.findLast((each) => AIMessage.isInstance(each)) : undefined;
  return (response?.tool_calls ?? []).map(({ id, name, args }) => ({ id, name, input: args }));
}

/**
 * A turn's interrupts and their answers. LangGraph is never sent an answer to pass on, since it gives one that is sent
 * again to the next `interrupt`. Each task is handed the list of its own answers when it is loaded.
 */
export class Interrupts {
  readonly #raised = new Map<Interrupt, Omit<Pause, 'value'>>();
  readonly #answers = new Map<string, unknown[]>();

  /** An interrupt passes through every task around its own, so the first to report it has raised it. */
  raiseInTask(interrupts: Interrupt[], task: string, state: unknown): void {
    for (const interrupt of interrupts) {
      const calls = 'actionRequests' in fieldsOf(interrupt.value) ? lastCallsIn(state) : undefined;
      if (!this.#raised.has(interrupt)) this.#raised.set(interrupt, { owner: task, calls });
    }
  }

  raiseInTool(interrupts: Interrupt[], key: string, call: string): void {
    for (const interrupt of interrupts) this.#raised.set(interrupt, { owner: key, call });
  }

  /** Those that were raised since the last call, the first of each owner. */
  takeRaised(): Pause[] {
    const pauses = new Map<string, Pause>();
    for (const [interrupt, pause] of this.#raised) {
      const { value, response_schema: schema } = fieldsOf(interrupt);
      if (!pauses.has(pause.owner)) pauses.set(pause.owner, { ...pause, value, schema });
    }
    this.#raised.clear();
    return JSON.parse(JSON.stringify([...pauses.values()]));
  }

  answer(owner: string, value: unknown): void {
    this.#answers.set(owner, [...this.answersOf(owner), value]);
  }

  answersOf(owner: string): unknown[] {
    return this.#answers.get(owner) ?? [];
  }

  get answers(): ReadonlyMap<string, unknown[]> {
    return this.#answers;
  }
}
