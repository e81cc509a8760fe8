import { setTimeout as sleep } from 'node:timers/promises';
import { BatonError, isOwnEvent, type Session, type SessionEvent } from '../../index.js';
import { END, type Mark, textOf } from './events.js';

/** A lease that runs out writes no event, so readers ask. */
const POLL_MS = 1_000;
const OWNER_EVENTS = ['baton.acquired', 'baton.released', 'baton.handoff_committed'];

function endsLease(event: SessionEvent): boolean {
  return OWNER_EVENTS.includes(event.type) && !(isOwnEvent(event, 'baton.handoff_committed') && event.broadcast);
}

/** Whether the stream's producer still holds the lease that it began under. */
export async function isLive(session: Session, { after, ended }: Mark): Promise<boolean> {
  if (ended || (await session.info()).holder === null) return false;
  for await (const { event } of session.read({ after, types: OWNER_EVENTS })) if (endsLease(event)) return false;
  return true;
}

async function untilFree(session: Session, signal: AbortSignal): Promise<void> {
  // A reader outlasts an outage of Redis.
  while ((await session.info().catch(() => undefined))?.holder !== null) await sleep(POLL_MS, undefined, { signal });
}

/** A stream's mark, as a reader has it. */
export interface Found extends Mark {
  /** On the producer's host, resolves when the producer has stopped, even if it could not store that. */
  stopped?: Promise<void>;
}

async function* eventsOf(session: Session, mark: Found, cancelled: AbortSignal): AsyncGenerator<SessionEvent> {
  let { after } = mark;
  if (!mark.ended) {
    const over = new AbortController();
    const stop = (): void => over.abort();
    cancelled.addEventListener('abort', stop);
    untilFree(session, over.signal).then(stop, stop);
    mark.stopped?.then(stop);
    try {
      for await (const { seq, event } of session.read({ after, follow: true, signal: over.signal })) {
        after = seq;
        yield event;
      }
    } finally {
      stop();
    }
  }
  for await (const { event } of session.read({ after, signal: cancelled })) yield event;
}

async function* textsOf(session: Session, stream: string, mark: Found, cancelled: AbortSignal): AsyncGenerator<string> {
  const facts = { session: session.id };
  for await (const event of eventsOf(session, mark, cancelled)) {
    if (endsLease(event)) break;
    if (event.stream !== stream) continue;
    if (event.type !== END) yield textOf(event);
    else if (event.error === undefined) return;
    else if (event.cancelled)
      throw new BatonError('CANCELLED', `The stream's session was cancelled: ${event.error}`, {
        ...facts,
        reason: 'cancelled',
      });
    else
      throw new BatonError('CANCELLED', `The stream's source failed: ${event.error}`, {
        ...facts,
        reason: 'source_failed',
      });
  }
  if (cancelled.aborted) return;
  const message = "The stream's producer is gone, so the stream will never end. Generate it again under a new id.";
  throw new BatonError('LEASE_LOST', message, { ...facts, reason: 'producer_gone' });
}

/** The stream from the log, less its first `skip` UTF-16 units. It holds nothing until it is read. */
export function follow(session: Session, stream: string, mark: Found, skip: number): ReadableStream<string> {
  const cancelled = new AbortController();
  const texts = textsOf(session, stream, mark, cancelled.signal);
  let left = skip;
  return new ReadableStream<string>(
    {
      async pull(controller): Promise<void> {
        for (;;) {
          const next = await texts.next();
          if (cancelled.signal.aborted) return;
          if (next.done) return controller.close();
          const text = next.value.slice(left);
          left = Math.max(0, left - next.value.length);
          if (text !== '') return controller.enqueue(text);
        }
      },
      async cancel(): Promise<void> {
        cancelled.abort();
        await texts.return(undefined);
      },
    },
    { highWaterMark: 0 },
  );
}
