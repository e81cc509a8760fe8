import { z } from 'zod';
import { BatonError, type Session } from '../../index.js';
import { check } from '../check.js';
import { pour, respond } from '../http/outlet.js';
import { within } from '../http/waits.js';
import { nextCursor, offsetOf } from '../live/offsets.js';
import { sendEvents } from '../live/sse.js';
import { Refusal } from '../problems.js';
import { type Route, route, SESSION } from '../route.js';
import { afterTs, queryNumber, seq } from '../schemas.js';

// The read side of Durable Streams: https://github.com/durable-streams/durable-streams/blob/main/PROTOCOL.md

const LONG_POLL_MS = 20_000;
const STREAM = `${SESSION}/stream`;

const offset = z.string().regex(/^(-1|now|\d{1,16})$/, 'expected -1, now, or an offset that this stream gave');

function seqAt(given: string, lastSeq: number, session: string): number {
  const after = given === 'now' ? lastSeq : Math.max(0, Number(given));
  if (after <= lastSeq) return after;
  const message = `Session ${JSON.stringify(session)} ends at seq ${lastSeq}, before this offset. Read it again from -1.`;
  throw new BatonError('SEQ_CONFLICT', message, { session, expected: after, actual: lastSeq });
}

async function* jsonArray(session: Session, after: number, lastSeq: number): AsyncGenerator<string> {
  let position = after;
  yield '[';
  for await (const record of session.read({ after, limit: lastSeq - after })) {
    yield (position === after ? '' : ',') + JSON.stringify(record);
    position = record.seq;
  }
  // The headers promise every record up to `lastSeq`, and a failover can take some back.
  seqAt(String(lastSeq), position, session.id);
  yield ']';
}

/** Resolves where the log ends once it has grown, or `after` if it has not in time. */
function growth(session: Session, after: number, open: AbortSignal): Promise<number> {
  return within(open, LONG_POLL_MS, async (signal) => {
    for await (const _ of session.read({ after, follow: true, signal })) return (await session.info()).lastSeq;
    if (open.reason instanceof Refusal) throw open.reason;
    return after;
  });
}

export const streamRoutes: Route[] = [
  route({
    name: 'readStream',
    summary: 'The records after an offset, as a Durable Stream: at once, by long poll, or as server-sent events.',
    method: 'GET',
    path: STREAM,
    scope: 'session',
    query: {
      offset: offset.default('-1').describe('`-1`, `now`, or the last seq read. `Last-Event-ID` overrides it.'),
      afterTs,
      live: z.enum(['long-poll', 'sse']).optional(),
      cursor: queryNumber(seq).optional(),
    },
    media: ['application/json', 'text/event-stream'],
    empty: 'A long poll found nothing new.',
    async handle({ session, query, request: { headers }, reply, wait }) {
      const live = query.live ?? (headers.accept === 'text/event-stream' ? 'sse' : undefined);
      const from = headers['last-event-id'] ? check(offset, headers['last-event-id'], 'Last-Event-ID') : query.offset;
      const info = await session.info();
      const after = seqAt(from, info.lastSeq, session.id);
      // It reads nothing, and only checks the record.
      if (query.afterTs && from === query.offset)
        await session.read({ after, afterTs: query.afterTs, limit: 0 }).next();
      const cursor = nextCursor(query.cursor);
      const signal = wait();
      if (live === 'sse') {
        reply.headers({ 'content-type': 'text/event-stream', 'x-accel-buffering': 'no' });
        const start = { after, lastSeq: info.lastSeq, cursor };
        return respond(reply, signal, (outlet) => sendEvents(session, start, outlet, signal));
      }

      const lastSeq = live && after === info.lastSeq ? await growth(session, after, signal) : info.lastSeq;
      reply.headers({ 'stream-next-offset': offsetOf(lastSeq), 'stream-up-to-date': 'true' });
      if (live) reply.header('stream-cursor', cursor);
      if (live && lastSeq === after) return;
      if (from !== 'now') {
        const etag = `"${Date.parse(info.createdAt)}:${after}:${lastSeq}"`;
        reply.headers({ etag, 'cache-control': 'private, no-cache' });
        reply.header('vary', [reply.getHeader('vary'), 'Baton-Tenant'].filter(Boolean).join(', '));
        if (headers['if-none-match'] === etag) return void (await reply.code(304).send());
      }
      // All that there is goes in one answer, because a client that is not live asks only once.
      await pour(reply, signal, { 'content-type': 'application/json' }, jsonArray(session, after, lastSeq));
    },
  }),
  route({
    name: 'getStreamEnd',
    summary: 'Where the stream ends now, in the header `Stream-Next-Offset`.',
    method: 'HEAD',
    path: STREAM,
    scope: 'session',
    media: ['application/json'],
    async handle({ session, reply }) {
      const { lastSeq } = await session.info();
      await reply.headers({ 'content-type': 'application/json', 'stream-next-offset': offsetOf(lastSeq) }).send();
    },
  }),
];
