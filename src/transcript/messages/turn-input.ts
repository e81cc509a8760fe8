import type { SessionEvent, SessionRecord } from '../../model/events.js';
import { isEvent } from '../../model/events.js';
import { isOwnEvent } from '../../model/own-events.js';

export type Input = Pick<SessionRecord, 'seq' | 'event'>;

const isSentMessage = ({ from, event }: SessionRecord): boolean =>
  from !== undefined && event.type === 'user_input' && event.sidechain !== true;

/** What takes earlier messages away. Input must stay on its own side of it. */
export const cutsHistory = (event: SessionEvent): boolean =>
  event.type === 'rewound' ||
  event.type === 'retracted' ||
  (event.type === 'compaction' && event.messages !== undefined);

/** A message is logged when it is sent, and stands where a turn takes it, which may be long after. */
export class TurnInput {
  /** Until then, pending input is placed by its acknowledgement, as `serve` needs. */
  hasTurns: boolean;
  /** What has been neither acknowledged nor taken, in order. */
  readonly #pending = new Map<number, SessionEvent>();
  /** Of that, what was stopped in the queue. It stands before the next input that is taken. */
  readonly #stopped = new Set<number>();
  readonly #taken = new Set<number>();
  #compactionSeq = 0;
  #inTurn = false;

  constructor(hasTurns = false) {
    this.hasTurns = hasTurns;
  }

  /** Gives the input that stands just before this record. */
  add(record: SessionRecord): Input[] {
    const { seq, event } = record;
    // A read may begin inside a turn, at its compaction.
    if (isOwnEvent(event, 'baton.turn_step_finished') && !event.late) this.hasTurns = this.#inTurn = true;
    if (isSentMessage(record)) this.#pending.set(seq, event);
    else if (isOwnEvent(event, 'baton.turn_started')) {
      this.hasTurns = this.#inTurn = true;
      return this.#take(this.#through(event.turn), event.turn);
    } else if (isOwnEvent(event, 'baton.input_received')) return this.#take([event.input], event.input);
    else if (isOwnEvent(event, 'baton.turn_ended')) {
      this.hasTurns = true;
      if (this.#pending.has(event.turn)) this.#stopped.add(event.turn);
      if (event.ack !== undefined) this.#inTurn = false;
      return this.#take(this.#through(event.ack ?? 0));
    } else if (isOwnEvent(event, 'baton.acked')) {
      const stopped = this.#take([...this.#stopped].filter((each) => each <= event.seq));
      for (const each of this.#through(event.seq)) this.#pending.delete(each);
      return stopped;
    } else if (cutsHistory(event) || (event.type === 'checkpoint' && !this.#inTurn)) {
      const stopped = this.takeStopped();
      if (isEvent(event, 'compaction') && event.messages) this.#compactionSeq = seq;
      return stopped;
    }
    return [];
  }

  /** Whether this, and not the place at which it was logged or acknowledged, says where an input stands. */
  places(seq: number): boolean {
    return this.#taken.has(seq) || (this.hasTurns && this.#pending.has(seq));
  }

  /** What stands after all else. */
  queued(): Input[] {
    const all = this.hasTurns ? [...this.#pending] : [];
    return all.filter(([seq]) => seq > this.#compactionSeq).map(([seq, event]) => ({ seq, event }));
  }

  takeStopped(): Input[] {
    return this.#take([...this.#stopped]);
  }

  #through(last: number): number[] {
    const seqs: number[] = [];
    for (const seq of this.#pending.keys()) {
      if (seq > last) break;
      seqs.push(seq);
    }
    return seqs;
  }

  /** A compaction replaces earlier input that no handler is given, so that a read may begin at the compaction. */
  #take(seqs: number[], given?: number): Input[] {
    return seqs
      .sort((a, b) => a - b)
      .flatMap((seq) => {
        const event = this.#pending.get(seq);
        if (!event) return [];
        this.#pending.delete(seq);
        this.#stopped.delete(seq);
        this.#taken.add(seq);
        return seq === given || seq > this.#compactionSeq ? [{ seq, event }] : [];
      });
  }
}
