import { isDeepStrictEqual } from 'node:util';
import type { AgentInputItem } from '@openai/agents';
import type { SessionEvent } from '../../../index.js';
import { rebuild, remainder } from '../../shared/remainder.js';
import { INTERRUPTED_RESULT } from '../../shared/steps.js';
import { by, digest } from '../events.js';
import { callOf, responseIn, resultItem, withInput } from './items.js';

export const CORRECTION = `${by}.correction`;
export const NOT_RUN = 'This call was not run.';

/** A response's items, and by id what has become of its calls. */
interface Exchange {
  items: AgentInputItem[];
  calls: Map<string, { at: number; started?: true; result?: AgentInputItem }>;
}

/**
 * The items of one turn, made from the events of its steps. Where the SDK keeps others, as after a filter or a
 * guardrail, a correction says so at the turn's end.
 */
export class TurnItems {
  /** The messages that it began with. */
  readonly input: AgentInputItem[] = [];
  /** The keys of its steps that have begun, and of its questions. */
  readonly keys = new Set<string>();
  /** How many of its events are messages. */
  messageCount = 0;
  /** Replaces all the history, these items included. */
  compaction: SessionEvent | undefined;
  #exchanges: Exchange[] = [];

  get hasOnlyInput(): boolean {
    return this.#exchanges.length === this.input.length;
  }

  addInput(item: AgentInputItem): void {
    if (this.hasOnlyInput) this.input.push(item);
    this.#push([item]);
    this.messageCount++;
  }

  add(event: SessionEvent): void {
    if (event.type === CORRECTION) {
      const items = this.items();
      const dropped = items.splice(Math.max(0, items.length - Number(event.drop)));
      this.#exchanges = [
        { items: [...items, ...(rebuild(event.rest, dropped) as AgentInputItem[])], calls: new Map() },
      ];
      return;
    }
    this.messageCount += event.type === 'retracted' ? -Number(event.count) : 1;
    if (event.type === 'llm_response') this.#push(responseIn(event).output);
    else this.#addToCall(event);
  }

  /** With `complete`, a call that has no result is given one, since a provider would refuse the history otherwise. */
  items({ complete = false } = {}): AgentInputItem[] {
    return this.#exchanges.flatMap(({ items, calls }) => [
      ...items,
      ...[...calls.values()].flatMap(({ at, started, result }) => {
        const content = started ? INTERRUPTED_RESULT : NOT_RUN;
        return result ?? (complete ? resultItem(items[at] as AgentInputItem, { content }) : []);
      }),
    ]);
  }

  /** The event that makes its items these, unless they are. It repeats none of their text. */
  correctionTo(wanted: AgentInputItem[]): SessionEvent | undefined {
    const items = this.items();
    const kept = commonLength(items, wanted);
    if (kept === items.length && kept === wanted.length) return undefined;
    return { type: CORRECTION, drop: items.length - kept, rest: remainder(wanted.slice(kept), items.slice(kept)) };
  }

  #push(items: AgentInputItem[]): void {
    const ids = items.map((item) => callOf(item)?.id);
    const calls = new Map(ids.flatMap((id, at) => (id === undefined ? [] : [[id, { at }] as const])));
    this.#exchanges.push({ items, calls });
  }

  #addToCall(event: SessionEvent): void {
    const id = String(event.id);
    const { items, calls } = this.#exchanges.findLast((each) => each.calls.has(id)) ?? {};
    const call = calls?.get(id);
    const item = call && items?.[call.at];
    if (!items || !call || !item) return;
    if (event.type === 'tool_result') call.result = resultItem(item, event);
    else Object.assign(call, { started: true, result: undefined });
    if (event.edited) items[call.at] = withInput(item, event.input);
  }
}

/** The digest is slower, and takes a field that is undefined for one that is absent. */
const isSame = (a: unknown, b: unknown): boolean => isDeepStrictEqual(a, b) || digest(a) === digest(b);

/** How many items two lists begin with alike. */
export function commonLength(first: AgentInputItem[], second: AgentInputItem[]): number {
  const differs = first.findIndex((item, at) => !isSame(item, second[at]));
  return differs < 0 ? first.length : differs;
}
