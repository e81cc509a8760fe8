import type { AgentInputItem } from '@openai/agents';
import { digestOf } from '../../shared/steps.js';
import { callOf } from './items.js';

/**
 * Some providers number their calls afresh in each response. The SDK takes a call whose id it has seen for the earlier
 * one, and loses its result, so such a call gets an id of its own.
 */
export class CallIds {
  readonly #used: Set<string | undefined>;
  /** Of this run's calls. One that comes again with the same id and input stays a repeat, which the SDK does not run. */
  readonly #ofRun = new Map<string, string>();

  constructor(history: AgentInputItem[]) {
    this.#used = new Set(history.map((item) => ('callId' in item ? (item.callId ?? undefined) : undefined)));
  }

  /** A response's output, with no id that another call has. */
  makeUnique<Item extends AgentInputItem>(output: Item[]): Item[] {
    return output.map((item) => {
      const call = callOf(item);
      if (!call) return item;
      let id = call.id;
      const isRepeat = (): boolean => this.#ofRun.get(id) === digestOf([call.name, call.input]);
      for (let count = 2; this.#used.has(id) && !isRepeat(); count++) id = `${call.id}_${count}`;
      return id === call.id ? item : { ...item, callId: id };
    });
  }

  add({ id, name, input }: { id: string; name: string; input: unknown }): void {
    this.#used.add(id);
    this.#ofRun.set(id, digestOf([name, input]));
  }
}
