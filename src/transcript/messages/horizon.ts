import type { Acknowledgement } from './order.js';

/**
 * Says from where on a fold that began in the middle of a log has the entries of a whole one. Earlier input may stand
 * anywhere until it has been acknowledged, and a change that reaches into what is not known leaves nothing known.
 */
export class Horizon {
  /** The entries that stand after this seq are known. */
  knownAfter = Infinity;
  /** The earliest seq that a rewind, a retraction or an edit has changed. */
  reach = Infinity;
  readonly #inputIsPlaced: boolean;
  #unknownThrough = 0;
  #clearedAt: number | undefined;

  /**
   * The fold begins after `lastSeq`. `inputIsPlaced` says that no earlier input can come to stand among its records, and
   * that none of them is an acknowledgement. `inboxWasEmpty` says only the first.
   */
  constructor(lastSeq: number, inputIsPlaced: boolean, inboxWasEmpty: boolean) {
    this.#inputIsPlaced = inputIsPlaced;
    this.#forget(lastSeq);
    if (inboxWasEmpty) this.knownAfter = lastSeq;
  }

  /** Whether the known entries are all that there are. */
  get isComplete(): boolean {
    return this.#clearedAt !== undefined;
  }

  acknowledge({ through, batchEnd }: Acknowledgement): void {
    if (this.knownAfter === Infinity && through >= this.#unknownThrough) this.knownAfter = batchEnd;
  }

  /** The record at `seq` changes what stands from `from` on, which is undefined when it is not among the records. */
  change(seq: number, from: number | undefined): void {
    if (from === undefined || from <= this.knownAfter) this.#forget(seq);
    else this.reach = Math.min(this.reach, from);
    if ((from ?? 0) < (this.#clearedAt ?? 0)) this.#clearedAt = undefined;
  }

  /** The record at `seq` takes all earlier messages away. */
  clear(seq: number): void {
    this.change(seq, seq);
    if (seq > this.knownAfter) this.#clearedAt = seq;
  }

  #forget(through: number): void {
    this.#unknownThrough = through;
    this.knownAfter = this.#inputIsPlaced ? through : Infinity;
    [this.reach, this.#clearedAt] = [Infinity, undefined];
  }
}
