import type { FastifyInstance, FastifyRequest } from 'fastify';
import { BatonError } from '../index.js';

type MakeLogger = FastifyInstance['childLoggerFactory'];

/** Blanks every token of either kind in a text. */
export function withoutTokens(text: string): string {
  return text.replace(/baton(_|%5f)[\w.%-]{32,}/gi, 'hidden');
}

/** A request's logger is made after its query is parsed, and before any hook or log line sees its URL. */
export function hidingTokens(makeLogger: MakeLogger): MakeLogger {
  return function (this: FastifyInstance, logger, bindings, options, request) {
    request.url &&= withoutTokens(request.url);
    return makeLogger.call(this, logger, bindings, options, request);
  };
}

/** Logs a failure that is not the caller's, without the request, which may hold a token or a user's words. */
export function logFault(request: FastifyRequest, error: unknown): void {
  const { code, message, stack } = error as BatonError;
  const problem = withoutTokens(String(error instanceof BatonError ? message : stack));
  request.log.error({ route: request.routeOptions.url, code, problem }, 'request failed');
}
