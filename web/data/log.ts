import { useEffect, useMemo } from 'preact/hooks';
import type { OwnEvent, SessionRecord } from '../../src/index.js';
import { Cell, useCell } from './cell.js';
import { Conversation } from './conversation.js';
import { follow } from './stream.js';
import { Tenures } from './tenures.js';

/** All that the page knows of one session's log. */
export class SessionLog {
  readonly records: SessionRecord[] = [];
  readonly conversation = new Conversation();
  readonly tenures = new Tenures();
  readonly values = new Map<string, unknown>();
  /** The latest record that may have changed the session's status, holder or question. */
  lastOwnSeq = 0;
  hasChildren = false;
  state: 'loading' | 'live' | 'reconnecting' = 'loading';
  /** Whether it has been read to its end at least once. */
  loaded = false;
  /** Rises at most once a frame, however fast records come. */
  readonly revision = new Cell(0);
  readonly #staged = new Map<string, unknown>();
  #frame = 0;

  add(records: SessionRecord[]): void {
    for (const record of records) {
      this.records.push(record);
      this.conversation.add(record);
      this.tenures.add(record);
      const event = record.event as OwnEvent;
      this.hasChildren ||= event.type === 'baton.child_spawned';
      if (event.type === 'baton.value') this.values.set(event.name, event.value);
      else if (event.type === 'baton.value_staged') this.#staged.set(event.name, event.value);
      else if (event.type === 'baton.value_applied') this.values.set(event.name, this.#staged.get(event.name));
      else if (/^baton\.(?!step|turn_step|delta|acked)/.test(event.type)) this.lastOwnSeq = record.seq;
    }
    this.#changed();
  }

  enter(state: 'live' | 'reconnecting'): void {
    this.state = state;
    this.loaded ||= state === 'live';
    this.#changed();
  }

  #changed(): void {
    this.#frame ||= requestAnimationFrame(() => {
      this.#frame = 0;
      this.revision.set(this.revision.value + 1);
    });
  }
}

/** Follows a session while its tab is in view: a browser gives all tabs together only six connections to a server. */
export function useLog(id: string): SessionLog {
  const log = useMemo(() => new SessionLog(), [id]);
  useCell(log.revision);
  useEffect(() => {
    let reading = new AbortController();
    const update = (): void => {
      reading.abort();
      reading = new AbortController();
      if (!document.hidden) void follow(id, log, reading.signal);
    };
    update();
    document.addEventListener('visibilitychange', update);
    return () => {
      document.removeEventListener('visibilitychange', update);
      reading.abort();
    };
  }, [log]);
  return log;
}
