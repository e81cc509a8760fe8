import { createUIMessageStreamResponse, type UIMessageChunk } from 'ai';
import type { Session, TurnError } from '../../../index.js';
import { hasCode } from '../../../util/errors.js';
import type { Chunk } from './chunks.js';
import { RESUME, Reply } from './reply.js';

/** Under the time for which proxies commonly let a response be silent. */
const KEEP_ALIVE_MS = 15_000;

export interface Position {
  turn: number;
  /** The page has what the records up to this seq say. */
  after?: number;
}

/** The reply as far as the log has it now. */
export async function readReply(session: Session, turn: number): Promise<Reply> {
  const reply = new Reply(turn, ({ message }) => message);
  for await (const record of session.read({ after: turn - 1 })) {
    reply.add(record);
    if (reply.state === 'over') break;
  }
  return reply;
}

/** What is in the log already is folded before any of it is sent, so a late reader never sees an abandoned attempt. */
async function* chunksOf(
  session: Session,
  { turn, after }: Position,
  describe: (error: TurnError) => string,
  signal: AbortSignal,
): AsyncGenerator<Chunk> {
  const reply = new Reply(turn, describe);
  try {
    const { lastSeq } = await session.info();
    for await (const record of session.read({ after: turn - 1, follow: true, signal })) {
      reply.add(record);
      if (record.seq === after) reply.take();
      if (record.seq < lastSeq && reply.state !== 'over') continue;
      yield* reply.take();
      if (reply.state === 'waiting') yield* reply.pause();
      if (reply.state === 'waiting' || reply.state === 'over') return;
    }
  } catch (error) {
    if (!hasCode(error, 'SEQ_CONFLICT', 'UNAVAILABLE')) throw error;
  }
  // A failover has taken the log back, or this process is closing.
  if (!signal.aborted) yield RESUME;
}

/** The reply of a turn, until that ends or waits for an answer. A client that hangs up stops only the reading. */
export function replyResponse(session: Session, position: Position, describe: (error: TurnError) => string): Response {
  const hungUp = new AbortController();
  const chunks = chunksOf(session, position, describe, hungUp.signal);
  const stream = new ReadableStream<UIMessageChunk>({
    async pull(controller): Promise<void> {
      const { done, value } = await chunks.next();
      if (hungUp.signal.aborted) return;
      if (done) controller.close();
      else controller.enqueue(value as UIMessageChunk);
    },
    async cancel(): Promise<void> {
      hungUp.abort();
      await chunks.return(undefined);
    },
  });
  return createUIMessageStreamResponse({ stream, keepAliveMs: KEEP_ALIVE_MS });
}
