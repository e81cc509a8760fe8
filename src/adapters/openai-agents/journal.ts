import type { AgentInputItem } from '@openai/agents';
import { isOwnEvent, type SessionEvent, type SessionRecord } from '../../index.js';
import type { Fold } from '../shared/mirror.js';
import { by } from './events.js';
import { History } from './history.js';

/** A run that waits for an approval. */
export interface Pause {
  question: string;
  /** The run's state, less the strings that `items` has. */
  rest: unknown;
  items: AgentInputItem[];
}

/** A session's history, and what a host needs to go on with the turn that is under way. */
export class Journal implements Fold {
  readonly history = new History();
  /** The number of turns that have been stored. */
  turns = 0;
  pause: Pause | undefined;
  /** The seq of the latest cancellation. */
  cancelSeq = 0;
  /** The events of this turn's responses that call tools, by their request's digest. Sub-agents may make the same request. */
  readonly responses = new Map<string, SessionEvent[]>();
  /** By step, the errors that the model has responded to. It may have tried again, so those calls are not repeated. */
  readonly heardFailures = new Map<string, string>();
  readonly #failures = new Map<string, string>();
  /** By question. */
  readonly answers = new Map<string, unknown>();

  add({ seq, event }: SessionRecord): void {
    if (isOwnEvent(event, 'baton.cancelled')) this.cancelSeq = seq;
    else if (isOwnEvent(event, 'baton.answered')) this.answers.set(event.question, event.answer);
    else if (isOwnEvent(event, 'baton.step_failed')) this.#failures.set(event.key, event.error);
    else if (isOwnEvent(event, 'baton.step_started')) this.#failures.delete(event.key);
    else if (event.by !== by) return;
    else if (event.type === 'openai-agents.response') {
      const request = String(event.request);
      this.responses.set(request, [...(this.responses.get(request) ?? []), event]);
      for (const [key, error] of this.#failures) this.heardFailures.set(key, error);
    } else if (event.type === 'openai-agents.turn') {
      const { question, rest } = event;
      this.history.apply(event);
      this.turns++;
      for (const ofTheTurn of [this.responses, this.heardFailures, this.#failures]) ofTheTurn.clear();
      this.pause = typeof question === 'string' ? { question, rest, items: [...this.history.items] } : undefined;
    } else {
      this.history.apply(event);
      if (event.cleared) this.pause = undefined;
    }
  }
}
