import type { OwnEvent, SessionRecord } from '../../src/index.js';

/** One host's time as the owner. Times are in milliseconds. */
export interface Tenure {
  host: string;
  /** The record that began it. */
  seq: number;
  began: OwnEvent<'baton.acquired'>['reason'];
  start: number;
  /** The last sign of life. */
  lastWrite: number;
  /** Unset until the log says that it is over. */
  end?: number;
  /** Its host went silent, and never gave the session up. */
  lost?: boolean;
  /** The tenure that it was handed over from, or took over from. */
  from?: Tenure;
  events: number;
}

/** Folds a log into who held the session when. */
export class Tenures {
  readonly all: Tenure[] = [];
  #handedOver = false;

  add({ seq, ts, from, event }: SessionRecord): void {
    const own = event as OwnEvent;
    const last = this.all.at(-1);
    const open = last?.end === undefined ? last : undefined;
    const at = Date.parse(ts);
    if (own.type === 'baton.acquired') {
      if (open) Object.assign(open, { end: at, lost: true });
      // A handoff to an actor alone commits first, and some host acquires later.
      const began = this.#handedOver ? 'handoff' : own.reason;
      const previous = began === 'handoff' || began === 'takeover' ? last : undefined;
      this.all.push({ host: own.host, seq, began, start: at, lastWrite: at, from: previous, events: 0 });
      this.#handedOver = false;
    } else if (own.type === 'baton.handoff_committed' && !own.broadcast) {
      if (open) open.end = at;
      this.#handedOver = true;
    } else if (open && own.type === 'baton.released') open.end = at;
    else if (open && !from && !event.type.startsWith('baton.')) {
      open.lastWrite = at;
      open.events++;
    }
  }
}
