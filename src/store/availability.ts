import { performance } from 'node:perf_hooks';

/** A call that this process has waited for this long, with nothing else to do, was held up by Redis or the network. */
const STALL_MS = 500;
/** A renewal that an outage held up may reach Redis just after it, so an outage counts for this much longer. */
const AFTERMATH_MS = 1_000;

/**
 * Since when this process has known Redis to be there, with its replica and its data. Scripts are told, so that a
 * lease that ended in an outage does not count as a crash, and an orphan's time starts when hosts can claim it.
 */
export class Availability {
  #since = -Infinity;

  /** For how long there has been no outage, as far as this process can tell. */
  get forMs(): number {
    return Math.floor(Math.min(performance.now() - this.#since, Date.now()));
  }

  /** `time` is by the monotonic clock. */
  interruptedSince(time: number): boolean {
    return this.#since > time;
  }

  /** Notes an outage that lasted until `agoMs` ago. */
  interrupted(agoMs = -AFTERMATH_MS): void {
    this.#since = Math.max(this.#since, performance.now() - agoMs);
  }

  /** Call with `idleTime` from before a command. Time in which this process was busy is not held against Redis. */
  answered(idleBefore: number): void {
    if (idleTime() - idleBefore > STALL_MS) this.interrupted();
  }
}

export const idleTime = (): number => performance.nodeTiming.idleTime;
