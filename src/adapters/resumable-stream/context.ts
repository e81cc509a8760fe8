import { type Baton, BatonError, type Lease, type Session } from '../../index.js';
import { hasCode } from '../../util/errors.js';
import { invalid } from '../../util/validate.js';
import { ifFound } from '../shared/errors.js';
import { type Mark, markOf, tagOf } from './events.js';
import { type Found, follow, isLive } from './follow.js';
import { begin, produce } from './produce.js';

/** For `createResumableStreamContext`. */
export interface ResumableStreamOptions {
  /** Keeps a serverless function alive until the stream is stored, such as Next's `after`. */
  waitUntil?: ((promise: Promise<unknown>) => void) | null;
  /** With `false`, resuming a stream that has ended gives null, as in the resumable-stream package. */
  replay?: boolean;
  /** Stored as the user's input ahead of each new stream, which gives its session a title. */
  prompt?: string;
  /** The project of the streams' own sessions. */
  project?: string;
  /** How long a dead producer's own session keeps readers waiting. The default is 15,000. */
  ttlMs?: number;
}

/** Starts the stream that is to be stored. */
export type MakeStream = () => ReadableStream<string>;

/** The interface of the resumable-stream package. `skipCharacters` counts UTF-16 units. */
export interface ResumableStreamContext {
  /** Begins a stream, and stores it to its end whether or not the result is read. */
  createNewResumableStream(
    streamId: string,
    makeStream: MakeStream,
    skipCharacters?: number,
  ): Promise<ReadableStream<string>>;
  /** Undefined when there is no such stream. */
  resumeExistingStream(streamId: string, skipCharacters?: number): Promise<ReadableStream<string> | null | undefined>;
  /** Begins the stream or resumes it. Of any number of callers, one makes it. */
  resumableStream(
    streamId: string,
    makeStream: MakeStream,
    skipCharacters?: number,
  ): Promise<ReadableStream<string> | null>;
  /** A stream whose producer has died is done too. */
  hasExistingStream(streamId: string): Promise<null | true | 'DONE'>;
}

/** How long to wait for a rival's lease before looking for its stream again. */
const RIVAL_WAIT_MS = 50;
/** By lease, the end of the last attempt to begin a stream under it. */
const beginning = new WeakMap<Lease, Promise<unknown>>();

/**
 * Durable streams. Given a `Baton`, each stream is a session of its own, `stream:<id>`. Given a `Lease`, streams go in
 * its session and stop when it is lost, and any host reads them with a context on that `Session`.
 */
export function createResumableStreamContext(
  source: Baton | Lease | Session,
  options: ResumableStreamOptions = {},
): ResumableStreamContext {
  const { waitUntil, replay = true, prompt, project, ttlMs } = options;
  const sessionOf = (id: string): Session =>
    'open' in source ? source.session(`stream:${id}`) : 'fence' in source ? source.session : source;
  const find = (id: string): Promise<Mark | undefined> => ifFound(sessionOf(id).get<Mark>(markOf(tagOf(id))));

  /** Undefined if the stream exists. */
  async function startUnder(
    lease: Lease,
    id: string,
    makeStream: MakeStream,
    after?: () => Promise<void>,
  ): Promise<Found | undefined> {
    if (await find(id)) return undefined;
    const mark = await begin(lease, tagOf(id), prompt);
    // Readers learn of a failure from the log.
    const stopped = produce(lease, tagOf(id), mark, makeStream)
      .finally(after)
      .catch(() => undefined);
    waitUntil?.(stopped);
    return { ...mark, stopped };
  }

  async function startAlone(baton: Baton, id: string, makeStream: MakeStream): Promise<Found | undefined> {
    const session = await baton.open({ id: sessionOf(id).id, project });
    while (!(await find(id))) {
      const lease = await session.acquire({ ttlMs, waitMs: RIVAL_WAIT_MS }).catch((error: unknown) => {
        if (!hasCode(error, 'LEASE_HELD')) throw error;
      });
      if (!lease) continue;
      let mark: Found | undefined;
      try {
        mark = await startUnder(lease, id, makeStream, () => lease.release());
        return mark;
      } finally {
        if (!mark) await lease.release();
      }
    }
    return undefined;
  }

  async function start(id: string, makeStream: MakeStream, skip: number): Promise<ReadableStream<string> | undefined> {
    checkSkip(skip);
    let started: Promise<Found | undefined>;
    if ('open' in source) started = startAlone(source, id, makeStream);
    else if ('fence' in source) {
      const attempt = (): Promise<Found | undefined> => startUnder(source, id, makeStream);
      started = beginning.get(source)?.then(attempt, attempt) ?? attempt();
      beginning.set(source, started);
    } else
      throw invalid('source', "a context on a session only reads. Make one on the session's lease to begin a stream");
    const mark = await started;
    return mark && follow(sessionOf(id), tagOf(id), mark, skip);
  }

  async function resumeExistingStream(id: string, skip = 0): Promise<ReadableStream<string> | null | undefined> {
    checkSkip(skip);
    const mark = await find(id);
    if (!mark) return undefined;
    return replay || (await isLive(sessionOf(id), mark)) ? follow(sessionOf(id), tagOf(id), mark, skip) : null;
  }

  return {
    resumeExistingStream,

    async createNewResumableStream(id, makeStream, skip = 0) {
      const stream = await start(id, makeStream, skip);
      if (stream) return stream;
      throw new BatonError('ALREADY_EXISTS', `Stream ${JSON.stringify(id)} exists. Resume it, or use a new id.`, {
        session: sessionOf(id).id,
      });
    },

    async resumableStream(id, makeStream, skip = 0) {
      const resumed = await resumeExistingStream(id, skip);
      if (resumed !== undefined) return resumed;
      return (await start(id, makeStream, skip)) ?? (await resumeExistingStream(id, skip)) ?? null;
    },

    async hasExistingStream(id) {
      const mark = await find(id);
      return mark ? (await isLive(sessionOf(id), mark)) || 'DONE' : null;
    },
  };
}

function checkSkip(skip: number): void {
  if (!Number.isInteger(skip) || skip < 0) throw invalid('skipCharacters', 'expected a whole number, 0 or more');
}
