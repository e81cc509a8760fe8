import type { RunnableConfig } from '@langchain/core/runnables';
import type { Content, SessionEvent } from '../../index.js';
import { asBlocks } from '../shared/content.js';
import { wordsOf } from './messages.js';

/** A model's response, and the task that asked for it. */
interface Response {
  event: SessionEvent;
  id: string | undefined;
  task: string;
  /** It has reached the graph's state. */
  used: boolean;
}

/** The start of the id of a message that only repeats, for the graph's state, what the log says already. */
export const RESTATED = 'baton-restated-';

const callIdsOf = ({ content }: SessionEvent): unknown[] =>
  asBlocks(content as Content).flatMap(({ type, id }) => (type === 'tool_use' ? [id] : []));

/** The messages that a turn logged before they reached a checkpoint, which then only refers to them. */
export class Logged {
  /** Set for a sub-agent, whose messages are no part of the conversation. */
  readonly sidechain: true | undefined;
  readonly #byWords = new Map<string, SessionEvent>();
  readonly #responses: Response[] = [];
  readonly #answeredCalls = new Set<unknown>();

  constructor(sidechain?: true) {
    this.sidechain = sidechain;
  }

  /** `words` are those of the message that the graph is given, where that is not the event as it stands. */
  add(event: SessionEvent, words = wordsOf(event)): void {
    this.#byWords.set(words, event);
    if (event.type === 'tool_result') this.#answeredCalls.add(event.id);
  }

  addResponse(event: SessionEvent, id: string | undefined, task: string): void {
    this.add(event);
    this.#responses.push({ event, id, task, used: false });
    for (const call of callIdsOf(event)) this.#answeredCalls.delete(call);
  }

  noteCall(id: string): void {
    this.#answeredCalls.delete(id);
  }

  noteInState(id: string | undefined, event: SessionEvent): void {
    if (event.type !== 'llm_response' || this.#responses.every(({ used }) => used)) return;
    const same = this.showing(wordsOf(event));
    const byId = id === undefined ? undefined : this.#responses.findLast((each) => each.id === id);
    const response = byId ?? this.#responses.findLast((each) => each.event === same);
    if (response) response.used = true;
  }

  showing(words: string): SessionEvent | undefined {
    return this.#byWords.get(words);
  }

  responseIdOf(id: string): unknown {
    return this.#responses.findLast((each) => each.id === id)?.event.responseId;
  }

  /** Whether a new message would give a call its second result, as when middleware rewords what the tool returned. */
  hides(id: string | undefined, event: SessionEvent): boolean {
    return id?.startsWith(RESTATED) || (event.type === 'tool_result' && this.#answeredCalls.has(event.id));
  }

  /** The events that take out of the conversation what a finished task kept to itself, such as a router's choice. */
  withdrawalsOf(task: string): SessionEvent[] {
    const unused = this.#responses.filter((each) => each.task === task && !each.used && !each.event.sidechain);
    return unused.map(({ event }) => ({ type: 'context', replaces: event.responseId, content: '' }));
  }
}

export const loggedOf = ({ configurable }: RunnableConfig): Logged | undefined => configurable?.baton_logged;
