import type { ToolCall } from '../../index.js';
import { digestOf } from '../../util/digest.js';

export { digestOf };

/** What a model is told of a call that its host's death cut off. */
export const INTERRUPTED_RESULT =
  'This call was cut off before its result was stored, so it may have had its effect. Check before repeating it.';

const NAME_CHARACTERS = 64;

/**
 * Names the steps of one run of a turn's handler, alike in every run. No key has a model's call id in it, since a model
 * gives new ids when it is asked again, and some give the same ones in every response.
 */
export class StepKeys {
  readonly #prefix: string;
  readonly #counts = new Map<string, number>();

  /** A sub-agent has keys of its own, `under` the key of the call that runs it. */
  constructor(under?: string) {
    // A hash, so that keys do not grow with the depth.
    this.#prefix = under === undefined ? '' : `${digestOf(under).slice(0, 12)}/`;
  }

  /** `model:1`, `model:2` and so on: for steps of a kind that come one after another. */
  next(kind: string): string {
    const count = (this.#counts.get(kind) ?? 0) + 1;
    this.#counts.set(kind, count);
    return `${this.#prefix}${kind}:${count}`;
  }

  /** For a tool call: by its name and input, and by how many such calls came before it. Take it once for each call. */
  ofCall({ name, input = {} }: ToolCall): string {
    return this.next(`${name.slice(0, NAME_CHARACTERS).toWellFormed()}:${digestOf([name, input]).slice(0, 12)}`);
  }
}
