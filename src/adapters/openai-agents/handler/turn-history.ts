import type { AgentInputItem } from '@openai/agents';
import type { Turn } from '../../../index.js';
import { ignoring } from '../../../util/errors.js';
import { invalid } from '../../../util/validate.js';
import type { Mirror } from '../../shared/mirror.js';
import { digestOf } from '../../shared/steps.js';
import { compactionEvent } from '../events.js';
import type { Conversation } from './conversation.js';
import { itemsOfMessages } from './items.js';
import { commonLength } from './turn-items.js';

/** What a run begins with. */
export interface Start {
  history: AgentInputItem[];
  input: AgentInputItem[];
  /** The keys of the steps and questions that the turn has so far. */
  known: Set<string>;
}

/** Gives a turn its history, and brings the log into line with what the SDK has made of it. */
export class TurnHistory {
  readonly #turn: Turn;
  readonly #mirror: Mirror<Conversation>;

  constructor(turn: Turn, mirror: Mirror<Conversation>) {
    this.#turn = turn;
    this.#mirror = mirror;
  }

  async start(): Promise<Start> {
    const turn = this.#turn;
    const { isMixed, ...start } = await this.#read((conversation) => {
      conversation.startTurn(turn.id);
      const { history, turn: items, isMixed } = conversation;
      return { history: [...history], input: structuredClone(items.input), known: new Set(items.keys), isMixed };
    });
    if (start.input.length === 0) {
      const problem = `is a ${JSON.stringify(turn.input.type)}, and the agent needs a user_input. Send one, or store one with turn.append before calling this handler`;
      throw invalid('input', problem);
    }
    if (!isMixed) return start;
    const items = itemsOfMessages((await turn.messages({ format: 'openai' })).messages);
    return { ...start, history: items.slice(0, -start.input.length) };
  }

  /** Stores whatever makes the log's history the one that the SDK has kept. Mostly that is nothing. */
  async keep(before: AgentInputItem[], after: AgentInputItem[]): Promise<void> {
    const event = await this.#read(({ turn: items }) => {
      if (items.compaction) return undefined;
      if (commonLength(before, after) < before.length) return compactionEvent(after);
      return items.correctionTo(after.slice(before.length));
    });
    // The events of the steps are a whole history too, so one that is too large to correct is left.
    if (event) await this.#turn.append(`history:${digestOf(event)}`, event).catch(ignoring('TOO_LARGE'));
  }

  /** Takes what a guardrail blocked out of the messages: the last one, all after the input, or all of the turn. */
  async retract(what: 'answer' | 'output' | 'all'): Promise<void> {
    const count = await this.#read(({ turn: { messageCount, input } }) =>
      what === 'answer' ? 1 : messageCount - (what === 'all' ? 0 : input.length),
    );
    if (count > 0) await this.#turn.append('blocked', { type: 'retracted', count, openai: {} });
  }

  /** A handler may outlive a connection, so each read is by the turn's own handle. */
  #read<Result>(look: (conversation: Conversation) => Result): Promise<Result> {
    return this.#mirror.read(look, this.#turn.session);
  }
}
