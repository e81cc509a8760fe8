import type { MessageFormat, MessageOptions, Messages } from '../../transcript/messages/types.js';
import type { Conversation } from '../../transcript/messages.js';
import { readConversation } from '../history/conversation.js';
import type { Run } from './run.js';
/** The conversation as one run of a turn sees it: what came before the turn, its input, and what the run has passed. */
export class TurnHistory {
  readonly #run: Run;
  #conversation: Promise<Conversation> | undefined;
  #passed = 0;
  #lastSeq = 0;

  constructor(run: Run) {
    this.#run = run;
  }

  /** `upTo` is how many records the run had passed at the call. */
  async messages<Format extends MessageFormat>(
    upTo: number,
    options: MessageOptions<Format>,
  ): Promise<Messages<Format>> {
    const { passed } = this.#run;
    this.#conversation ??= this.#read().catch((error: unknown) => {
      this.#conversation = undefined;
      throw error;
    });
    const conversation = await this.#conversation;
    // Seqs give the order, and input that was queued has an earlier one than what it follows here.
    for (const record of passed.slice(this.#passed, upTo)) {
      this.#lastSeq = record.from ? this.#lastSeq : Math.max(this.#lastSeq, record.seq);
      conversation.add(record.from ? record : { ...record, seq: this.#lastSeq });
    }
    this.#passed = Math.max(this.#passed, upTo);
    return structuredClone(conversation.messages(options));
  }

  async #read(): Promise<Conversation> {
    const { tenure, turn } = this.#run;
    const start = turn.journal.startSeq ?? tenure.grant.lastSeq + 1;
    const conversation = await readConversation(tenure, { through: start - 1, pending: false });
    conversation.add(turn.input);
    conversation.add({
      ...turn.input,
      seq: start,
      from: undefined,
      event: { type: 'baton.turn_started', turn: turn.input.seq },
    });
    this.#lastSeq = start;
    return conversation;
  }
}
