import type { SessionEvent } from '../../model/events.js';
import { copyJson, leastJsonBytes, requireJsonWithin } from '../../util/json.js';
import type { Run } from './run.js';

const FLUSH_MS = 50;
const FLUSH_BYTES = 32 * 1024;
const MAX_DELTA_BYTES = 256 * 1024;

export function checkDelta(given: unknown): unknown {
  const delta = copyJson(given, 'delta');
  requireJsonWithin(delta, MAX_DELTA_BYTES, 'a delta', 'Split it.');
  return delta;
}

export function deltaEvent(turn: number, key: string, deltas: unknown[]): SessionEvent {
  return { type: 'baton.delta', turn, key, deltas };
}

/** What one attempt of a step streams. The first delta goes at once, and the rest in batches. */
export class DeltaStream {
  readonly #run: Run;
  readonly #key: string;
  #deltas: unknown[] = [];
  #bytes = 0;
  #timer: NodeJS.Timeout | undefined;
  #ended = false;

  constructor(run: Run, key: string) {
    this.#run = run;
    this.#key = key;
  }

  readonly push = (given: unknown): void => {
    if (this.#ended || this.#run.signal.aborted) return;
    const delta = checkDelta(given);
    this.#deltas.push(delta);
    this.#bytes += leastJsonBytes(delta);
    if (!this.#timer || this.#bytes >= FLUSH_BYTES) this.#flush();
  };

  /** Gives the event with those not yet sent, to be stored with the step's result. */
  end(): SessionEvent[] {
    this.#ended = true;
    clearTimeout(this.#timer);
    return this.#take();
  }

  #flush(): void {
    const events = this.#take();
    clearTimeout(this.#timer);
    this.#timer = events.length > 0 ? setTimeout(() => this.#flush(), FLUSH_MS) : undefined;
    // Whatever keeps these from being stored does the same to the step's result.
    if (events.length > 0) (async () => this.#run.writer.write(events))().catch(() => undefined);
  }

  #take(): SessionEvent[] {
    const deltas = this.#deltas;
    [this.#deltas, this.#bytes] = [[], 0];
    return deltas.length > 0 ? [deltaEvent(this.#run.turn.id, this.#key, deltas)] : [];
  }
}
