import { AIMessage } from '@langchain/core/messages';
import type { Interrupt } from '@langchain/langgraph';
import type { ToolCall } from '../../../index.js';
import { fieldsOf } from '../../../util/objects.js';
import { invalid } from '../../../util/validate.js';

/** An `interrupt` that has no answer yet, as the turn stores it. */
export interface Pause {
  /** The id of the task, or the key of the tool call, whose next `interrupt` gets the answer. */
  owner: string;
  value: unknown;
  /** Of the value. An answer is given only to an `interrupt` that has the same. */
  digest: string;
  /** The JSON Schema of the answer. */
  schema?: unknown;
  /** The id of the tool call in which it was raised. */
  call?: string;
  /** For a review of calls, those of the last response. */
  calls?: ToolCall[];
}

/** After this many answers that its `interrupt` no longer asks for, a task is not going to ask the same again. */
const MAX_UNUSED_ANSWERS = 3;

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
 *
 * An `interrupt` shows its value only when it has no answer. So each answer is held back until its owner has run again
 * and raised the value that was answered.
 */
export class Interrupts {
  readonly #raised = new Map<Interrupt, Omit<Pause, 'value' | 'digest'>>();
  readonly #held = new Map<string, { digest: string; answer: unknown }[]>();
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
  takeRaised(digestOf: (value: unknown) => string): Pause[] {
    const pauses = new Map<string, Omit<Pause, 'digest'>>();
    for (const [interrupt, pause] of this.#raised) {
      const { value, response_schema: schema } = fieldsOf(interrupt);
      if (!pauses.has(pause.owner)) pauses.set(pause.owner, { ...pause, value, schema });
    }
    this.#raised.clear();
    const stored: Omit<Pause, 'digest'>[] = JSON.parse(JSON.stringify([...pauses.values()]));
    return stored.map((pause) => ({ ...pause, digest: digestOf([pause.value]) }));
  }

  hold({ owner, digest }: Pause, answer: unknown): void {
    this.#held.set(owner, [...(this.#held.get(owner) ?? []), { digest, answer }]);
  }

  /** Gives its owner the answer that is held for this very value. False if there is none, and so it must be asked. */
  release({ owner, digest }: Pause): boolean {
    const held = this.#held.get(owner) ?? [];
    const at = held.findIndex((each) => each.digest === digest);
    if (at >= 0) this.#answers.set(owner, [...this.answersOf(owner), held.splice(at, 1)[0]?.answer]);
    else if (held.length >= MAX_UNUSED_ANSWERS) {
      const problem =
        'has another value each time that its node runs, so no answer is for it. Keep the time and random ids out of the value, or take them from the state';
      throw invalid('interrupt', problem);
    }
    return at >= 0;
  }

  answersOf(owner: string): unknown[] {
    return this.#answers.get(owner) ?? [];
  }

  get answers(): ReadonlyMap<string, unknown[]> {
    return this.#answers;
  }
}
