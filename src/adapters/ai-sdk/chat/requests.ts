import { z } from 'zod';
import type { Content, ContentBlock, ErrorCode } from '../../../index.js';
import { BatonError } from '../../../index.js';
import { tooLarge } from '../../../util/errors.js';
import { defined } from '../../../util/objects.js';
import { invalid, validate } from '../../../util/validate.js';

/** Twice the largest batch, since by default the client sends its earlier messages too. */
const MAX_BODY_BYTES = 32 * 1024 * 1024;

const idSchema = z.string().min(1).max(200);
const messageSchema = z.object({
  id: idSchema,
  role: z.enum(['user', 'assistant']),
  parts: z.array(z.looseObject({ type: z.string() })),
  metadata: z.unknown().optional(),
});
const sendSchema = z.looseObject({
  id: idSchema,
  trigger: z.enum(['submit-message', 'regenerate-message']).default('submit-message'),
  messageId: idSchema.nullish(),
  messages: z.array(z.unknown()).optional(),
});
const stopSchema = z.looseObject({ messageId: idSchema.optional() });

export type ClientMessage = z.output<typeof messageSchema>;

export interface SendRequest {
  /** The chat's. */
  id: string;
  /** The last one. The history is the log's, and never the client's. */
  message: ClientMessage;
  /** That of a user's message, as the log has it. */
  content: Content;
  /** Whether the message takes the place of an earlier one with its id, and of all that followed that. */
  replaces: boolean;
  body: Record<string, unknown>;
}

async function readJson(request: Request): Promise<unknown> {
  const pieces: Uint8Array[] = [];
  let bytes = 0;
  // Cancelling the body of a request that was cloned would wait for the clone.
  for await (const piece of request.body?.values({ preventCancel: true }) ?? []) {
    bytes += piece.length;
    if (bytes > MAX_BODY_BYTES)
      throw tooLarge("The size of the request's body in bytes", bytes, MAX_BODY_BYTES, 'Send only the last message.');
    pieces.push(piece);
  }
  if (bytes === 0) return {};
  // A form on another site can post any other type with the user's cookies.
  if (!/^application\/json\s*(;|$)/i.test(request.headers.get('content-type') ?? ''))
    throw invalid('content-type', 'expected application/json');
  try {
    return JSON.parse(new TextDecoder().decode(Buffer.concat(pieces)));
  } catch {
    throw invalid('body', 'expected JSON');
  }
}

function contentOf({ parts }: ClientMessage): Content {
  const blocks = parts.map(({ type, text, mediaType, filename, url, id, data }, at): ContentBlock => {
    if (type === 'text' && typeof text === 'string') return { type, text };
    if (type === 'file' && typeof url === 'string' && URL.canParse(url))
      return defined({ type, mediaType, filename, url });
    if (type.startsWith('data-')) return defined({ type, id, data });
    throw invalid(`message.parts[${at}]`, 'expected text, data, or a file with a URL');
  });
  if (blocks.every(({ type, text }) => type === 'text' && String(text).trim() === ''))
    throw invalid('message.parts', 'is empty');
  return blocks.length === 1 && typeof blocks[0]?.text === 'string' ? blocks[0].text : blocks;
}

export async function readSend(request: Request): Promise<SendRequest> {
  const body = validate(sendSchema, await readJson(request), 'body');
  const [given, name] = body.messages ? [body.messages.at(-1), 'body.messages.at(-1)'] : [body.message, 'body.message'];
  const message = validate(messageSchema, given, name);
  const replaces = body.trigger === 'regenerate-message' || body.messageId === message.id;
  return { id: body.id, message, content: message.role === 'user' ? contentOf(message) : [], replaces, body };
}

export async function readStop(request: Request): Promise<z.output<typeof stopSchema>> {
  return validate(stopSchema, await readJson(request), 'body');
}

/** From a path that ends in `/:chatId/:action`. */
export function chatIdOf(request: Request): string {
  const segment = new URL(request.url).pathname.split('/').at(-2) ?? '';
  try {
    return idSchema.parse(decodeURIComponent(segment));
  } catch {
    throw invalid('url', "expected the chat's id as the last part of the path but one");
  }
}

const STATUS_OF: Partial<Record<ErrorCode, number>> = {
  INVALID_INPUT: 400,
  READ_ONLY: 403,
  NOT_FOUND: 404,
  INVALID_TRANSITION: 409,
  LEASE_HELD: 409,
  SEQ_CONFLICT: 409,
  SESSION_BUSY: 409,
  SESSION_LOCKED: 409,
  TOO_LARGE: 413,
};

/** The client shows the body as its error. Failures that are not the caller's are left to the server. */
export function refusalOf(error: unknown): Response {
  const status = error instanceof BatonError ? STATUS_OF[error.code] : undefined;
  if (status === undefined) throw error;
  return new Response((error as BatonError).message, { status });
}
