import type { Log } from '../../core/log/log.js';
import { collectRecords } from '../../core/log/spans.js';
import type { SessionRecord } from '../../model/events.js';
import type { SessionFields } from '../../model/fields.js';
import { isOwnEvent } from '../../model/own-events.js';
import { Horizon } from '../../transcript/messages/horizon.js';
import { acknowledgementIn } from '../../transcript/messages/order.js';
import type { Entry } from '../../transcript/messages/turns.js';
import { Conversation } from '../../transcript/messages.js';

export const STRETCH_FIELDS = [
  ...['incarnation', 'lastSeq', 'contextSeq', 'hasSpans', 'foldsWhole'],
  ...['inputSeq', 'ackedSeq', 'inboxFrom', 'turnId', 'firstTurnEndSeq'],
] as const;

export type StretchFields = SessionFields<(typeof STRETCH_FIELDS)[number]>;

/** Whether a stretch can stand for the whole log. */
export const readsInPart = ({ hasSpans, foldsWhole }: StretchFields): boolean => hasSpans && !foldsWhole;

/** Consecutive records of a log, which grow at either end until their fold knows enough. */
export class Stretch {
  readonly fields: StretchFields;
  records: SessionRecord[] = [];
  after: number;
  through: number;
  readonly #log: Log;

  /** It begins empty, after `seq`. */
  constructor(log: Log, fields: StretchFields, seq: number) {
    this.#log = log;
    this.fields = fields;
    this.after = this.through = seq;
  }

  /** Reads what it lacks of a range. Calls must not overlap. */
  async cover(after: number, through = this.through): Promise<void> {
    if (after < this.after) {
      this.records = [...(await this.#read(after, this.after)), ...this.records];
      this.after = after;
    }
    if (through > this.through) {
      this.records = [...this.records, ...(await this.#read(this.through, through))];
      this.through = through;
    }
  }

  hadTurnsBy(seq: number): boolean {
    const { firstTurnEndSeq } = this.fields;
    return firstTurnEndSeq > 0 && firstTurnEndSeq <= seq;
  }

  /** `ofTurn` is what a turn has after the stretch, which is then folded as that turn sees it. */
  fold(ofTurn?: SessionRecord[]): { known: Entry[]; horizon: Horizon } {
    const horizon = new Horizon(this.after, this.#inputIsPlaced(ofTurn !== undefined), this.#inboxWasEmpty());
    const hadTurns = this.hadTurnsBy(this.after);
    const conversation = new Conversation({ partial: true, pending: !ofTurn, hadTurns, horizon });
    for (const record of [...this.records, ...(ofTurn ?? [])]) conversation.add(record);
    return { known: conversation.known(), horizon };
  }

  /** Only an acknowledgement or a turn moves input from where it was logged. */
  #inputIsPlaced(forTurn: boolean): boolean {
    const { lastSeq, inputSeq, ackedSeq, turnId, firstTurnEndSeq } = this.fields;
    const hasTurns = forTurn || turnId > 0 || firstTurnEndSeq > 0;
    if (inputSeq === 0 || (!hasTurns && ackedSeq === 0)) return true;
    if (this.records.some(acknowledgementIn)) return false;
    return this.#inboxWasEmpty() || (this.through === lastSeq && inputSeq <= ackedSeq);
  }

  /** It was empty at the start of the stretch if it was at any point before the first acknowledgement. */
  #inboxWasEmpty(): boolean {
    const { inboxFrom, firstTurnEndSeq } = this.fields;
    const through = this.records.find(acknowledgementIn)?.seq ?? this.through;
    if (inboxFrom > this.after && inboxFrom <= through) return true;
    // A turn takes the oldest input that has not been stopped, and none has been before the first end of a turn.
    const before = Math.min(through, firstTurnEndSeq);
    return this.records.some(
      ({ seq, event }) => seq < before && isOwnEvent(event, 'baton.turn_started') && event.turn > this.after,
    );
  }

  #read(after: number, through: number): Promise<SessionRecord[]> {
    return collectRecords(this.#log, { after, through, incarnation: this.fields.incarnation });
  }
}
