import type { AgentInputItem, SessionHistoryMutation, SessionHistoryTransactionArgs } from '@openai/agents';
import { BatonError, type SessionEvent } from '../../index.js';
import { invalid } from '../../util/validate.js';
import { rebuild, remainder } from '../shared/remainder.js';
import { by, compactionEvent, digest, itemEvent, messageOf } from './events.js';

const MESSAGE_TYPES = ['user_input', 'llm_response', 'tool_use', 'tool_result'];

/** A run's tokens so far. */
export interface Tokens {
  input: number;
  output: number;
}

/** The items of a session. Removing and replacing them are events too, so the log keeps what they were. */
export class History {
  items: AgentInputItem[] = [];
  /** The tokens of the run that wrote last. */
  tokens: Tokens = { input: 0, output: 0 };
  /** The digest of each transaction, by its id. */
  #operations = new Map<string, string>();
  /** The events of a turn that is too large for one batch. They count once the event that ends the turn has come. */
  #parts: SessionEvent[] = [];
  /** What was removed, if the session has been cleared and nothing added since. */
  #cleared: AgentInputItem[] = [];

  copy(): History {
    const copy = Object.assign(new History(), { items: [...this.items], tokens: this.tokens });
    copy.#operations = new Map(this.#operations);
    copy.#cleared = this.#cleared;
    return copy;
  }

  apply(event: SessionEvent): void {
    if (event.part === true) this.#parts.push(event);
    else if (event.abandonsParts === true) this.#parts = [];
    else if (event.type === 'openai-agents.turn') for (const part of this.#parts.splice(0)) this.#apply(part);
    else this.#apply(event);
  }

  /** @internal The event, if one is needed, that takes the parts of a turn that never ended out of the messages. */
  abandoningParts(): SessionEvent[] {
    if (this.#parts.length === 0) return [];
    const count = this.#parts.filter(({ type, sidechain }) => MESSAGE_TYPES.includes(type) && !sidechain).length;
    return [{ type: 'retracted', count, abandonsParts: true, by }];
  }

  /** @internal The events that add items. A call that comes back, as when the SDK compacts, must not count again. */
  adding(items: AgentInputItem[]): SessionEvent[] {
    const callsOf = (list: AgentInputItem[]): string[] =>
      list.filter(({ type }) => type === 'function_call').map(digest);
    const cleared = new Set(callsOf(this.#cleared));
    return callsOf(items).some((call) => cleared.has(call)) ? [compactionEvent(items)] : items.map(itemEvent);
  }

  #apply(event: SessionEvent): void {
    this.#cleared = event.cleared ? [...this.#cleared, ...this.items] : [];
    if (event.type === 'compaction') this.items = rebuild(event.rest, event) as AgentInputItem[];
    else if (event.type === 'retracted') {
      this.items.length = Math.max(0, this.items.length - (event.items as number));
      if (event.cleared) this.#operations.clear();
    } else if (event.type === 'openai-agents.operation')
      this.#operations.set(event.id as string, event.digest as string);
    else if (event.type === 'openai-agents.mutation')
      this.#mutate(rebuild(event.rest, event) as SessionHistoryMutation);
    else if (event.run) this.tokens = event.run as Tokens;
    else this.items.push(rebuild(event.rest, event) as AgentInputItem);
  }

  /** The event that takes back the last items. */
  retracting(items: number): SessionEvent {
    const count = this.items.slice(this.items.length - items).filter(messageOf).length;
    return { type: 'retracted', count, items, by };
  }

  /** The events of a transaction, or none if it has been applied. */
  transacting({ operationId: id, transaction }: SessionHistoryTransactionArgs): SessionEvent[] {
    if (typeof id !== 'string' || id.trim() === '') throw invalid('operationId', 'expected a non-empty string');
    const done = { type: 'openai-agents.operation', id, digest: digest(transaction), by };
    const earlier = this.#operations.get(id);
    if (earlier === done.digest) return [];
    if (earlier)
      throw invalid('operationId', `${JSON.stringify(id)} was used for a different transaction. Use a new id`);
    if (transaction.type === 'append_items') return [...transaction.items.map(itemEvent), done];
    if (transaction.type !== 'replace_suffix')
      throw invalid('transaction.type', 'expected append_items or replace_suffix');

    const { expectedSuffix: suffix, replacement } = transaction;
    if (digest(this.items.slice(Math.max(0, this.items.length - suffix.length))) !== digest(suffix)) {
      const message = 'The history no longer ends in the items that this transaction replaces. Read it again.';
      throw new BatonError('SEQ_CONFLICT', message, { reason: 'suffix_changed' });
    }
    // What stays is not written again, so its calls count once.
    let kept = 0;
    while (kept < Math.min(suffix.length, replacement.length) && digest(suffix[kept]) === digest(replacement[kept]))
      kept++;
    const removal = kept < suffix.length ? [this.retracting(suffix.length - kept)] : [];
    return [...removal, ...replacement.slice(kept).map(itemEvent), done];
  }

  /** The replacement takes the place of the first call with its id, and later ones go. */
  #mutate({ callId, replacement }: SessionHistoryMutation): void {
    const isCall = (item: AgentInputItem): boolean => item.type === 'function_call' && item.callId === callId;
    const first = this.items.findIndex(isCall);
    this.items = this.items.flatMap((item, at) => (at === first ? [replacement] : isCall(item) ? [] : [item]));
  }
}

export function mutationEvent(mutation: SessionHistoryMutation): SessionEvent {
  if (mutation.type !== 'replace_function_call') throw invalid('mutation.type', 'expected replace_function_call');
  return { type: 'openai-agents.mutation', by, rest: remainder(mutation, undefined) };
}
