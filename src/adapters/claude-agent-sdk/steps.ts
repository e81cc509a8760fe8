import type { Turn } from '../../index.js';
import { StepKeys } from '../shared/steps.js';

/** The steps of one run of the handler. What is done is read from the transcript, so no step is ever replayed. */
export class Steps {
  readonly calls: Turn['adapterCalls'];
  readonly #keys = new StepKeys();

  constructor(turn: Turn) {
    this.calls = turn.adapterCalls;
  }

  /** The first key of this kind whose step has not ended. */
  key(kind: string): string {
    for (;;) {
      const key = this.#keys.next(kind);
      if (!this.calls.endOf(key)) return key;
    }
  }
}
