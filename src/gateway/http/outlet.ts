import { once } from 'node:events';
import type { OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { FastifyReply } from 'fastify';
import { BatonError } from '../../index.js';
import { logFault } from '../logs.js';
import { STATUS_OF } from '../problems.js';
import { within } from './waits.js';

/** A client that takes nothing for this long is cut off. */
const STALL_MS = 60_000;
export const CHUNK_CHARACTERS = 64 * 1024;

/** A response that is written no faster than its client reads. */
export interface Outlet {
  write(text: string): void;
  /** Whether the client is behind. Nothing more should be read for it until it has `drained`. */
  readonly full: boolean;
  drained(): Promise<unknown>;
  drainsWithin(ms: number): Promise<boolean>;
}

function outletOf(response: ServerResponse, signal: AbortSignal): Outlet {
  return {
    write: (text) => void response.write(text),
    get full(): boolean {
      return response.writableNeedDrain;
    },
    drained: () => once(response, 'drain', { signal }),
    drainsWithin: (ms) =>
      within(signal, ms, (soon) => once(response, 'drain', { signal: soon })).then(
        () => true,
        () => false,
      ),
  };
}

/** Answers 200 with what `produce` writes. If it throws the connection is cut, so that a part never looks whole. */
export async function respond(
  reply: FastifyReply,
  signal: AbortSignal,
  produce: (outlet: Outlet) => Promise<void>,
): Promise<void> {
  const response = reply.hijack().raw;
  response.writeHead(200, reply.getHeaders() as OutgoingHttpHeaders);
  response.setTimeout(STALL_MS, () => response.destroy());
  try {
    await produce(outletOf(response, signal));
    response.end();
  } catch (error) {
    const expected = signal.aborted || (error instanceof BatonError && STATUS_OF[error.code] < 500);
    if (!expected) logFault(reply.request, error);
    response.destroy();
  }
}

/** Answers with a text of any length. Its first chunk is made before the status, so an early failure is a problem. */
export async function pour(
  reply: FastifyReply,
  signal: AbortSignal,
  headers: object,
  pieces: AsyncIterable<string>,
): Promise<void> {
  const chunks = inChunks(pieces);
  const first = await chunks.next();
  await respond(reply.headers(headers), signal, async (outlet) => {
    try {
      for (let chunk = first; !chunk.done; chunk = await chunks.next()) {
        signal.throwIfAborted();
        outlet.write(chunk.value);
        if (outlet.full) await outlet.drained();
      }
    } finally {
      await chunks.return();
    }
  });
}

async function* inChunks(pieces: AsyncIterable<string>): AsyncGenerator<string, void> {
  let chunk = '';
  for await (const piece of pieces) {
    chunk += piece;
    if (chunk.length < CHUNK_CHARACTERS) continue;
    yield chunk;
    chunk = '';
  }
  if (chunk !== '') yield chunk;
}
