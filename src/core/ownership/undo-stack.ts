import type { Log, Writer } from '../log/log.js';
import { describeFailure } from '../telemetry.js';

/** The steps that take a preparation back. One that is registered too late runs at once. */
export class UndoStack {
  readonly abort = new AbortController();
  readonly #log: Log<Writer>;
  readonly #steps: (() => unknown)[] = [];
  #unwound = false;

  constructor(log: Log<Writer>) {
    this.#log = log;
  }

  get size(): number {
    return this.#steps.length;
  }

  readonly push = (step: () => unknown): void => {
    this.#steps.push(step);
    if (this.#unwound) void this.unwind(undefined);
  };

  async unwind(reason: unknown): Promise<void> {
    this.abort.abort(reason);
    for (let step = this.#steps.pop(); step; step = this.#steps.pop()) {
      try {
        await step();
      } catch (error) {
        this.#log.runtime.telemetry.log(
          'error',
          this.#log.ref,
          'an undo step of a handoff failed',
          describeFailure(error),
        );
      }
    }
    this.#unwound = true;
  }
}
