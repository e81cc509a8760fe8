import { useEffect, useState } from 'preact/hooks';
import { Cell } from './cell.js';

const POLL_MS = 2_000;
const MIN_PAUSE_MS = 250;

/** Rises when the user has changed something, or has come back to the tab. */
const staleness = new Cell(0);

export function refreshAll(): void {
  staleness.set(staleness.value + 1);
}
document.addEventListener('visibilitychange', () => document.hidden || refreshAll());

/** With neither field it is loading. With both, the data is from before the error. */
export interface Loaded<Data> {
  data?: Data;
  error?: Error;
}

interface PollOptions {
  /** Repeats only after a failure. */
  once?: boolean;
  /** Loads again shortly after this changes. */
  soonerOn?: Cell<number>;
}

/** Loads again and again while the tab is in view, one request at a time. A new `key` starts afresh. */
export function usePolled<Data>(
  key: string,
  load: (signal: AbortSignal) => Promise<Data>,
  { once, soonerOn }: PollOptions = {},
): Loaded<Data> {
  const [state, setState] = useState<Loaded<Data> & { key?: string }>({});
  useEffect(() => {
    const closed = new AbortController();
    let stale = false;
    let wake = (): void => {};
    const unwatchers = [staleness, soonerOn].map((cell) =>
      cell?.watch(() => {
        stale = true;
        wake();
      }),
    );
    const poll = async (): Promise<void> => {
      while (!closed.signal.aborted) {
        stale = false;
        const outcome: Loaded<Data> = await load(closed.signal).then(
          (data) => ({ data }),
          (error: Error) => ({ error }),
        );
        if (closed.signal.aborted) return;
        setState((last) => ({ key, data: last.key === key ? last.data : undefined, ...outcome }));
        if (once && !outcome.error) return;
        await new Promise((resolve) => setTimeout(resolve, MIN_PAUSE_MS));
        if (stale) continue;
        await new Promise<void>((resolve) => {
          wake = resolve;
          setTimeout(() => document.hidden || resolve(), POLL_MS - MIN_PAUSE_MS);
        });
      }
    };
    void poll();
    return () => {
      closed.abort();
      for (const unwatch of unwatchers) unwatch?.();
    };
  }, [key]);
  return state.key === key ? state : {};
}

let clockOffsetMs = 0;

/** Ages are reckoned by the deployment's clock, which the browser's may be far from. */
export function setClock(now: string): void {
  clockOffsetMs = Date.parse(now) - Date.now();
}

/** The deployment's time, kept fresh. */
export function useNow(everyMs = 1_000): number {
  const [, redraw] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => redraw(Date.now()), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return Date.now() + clockOffsetMs;
}
