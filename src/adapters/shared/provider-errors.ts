import { causesOf, messageOf } from '../../util/errors.js';
import { defined, type Fields, fieldsOf, stringOf } from '../../util/objects.js';

/** Below 500, the statuses that OpenAI's and Anthropic's clients try again: a timeout, a conflict and a rate limit. */
const PASSING_STATUSES = [408, 409, 429];
/** OpenAI says this with a 429, and no wait cures it. */
const OUT_OF_CREDIT = 'insufficient_quota';

function headerOf({ headers, responseHeaders }: Fields, name: string): string | undefined {
  const given = fieldsOf(headers ?? responseHeaders);
  if (typeof given.get === 'function') return stringOf(given.get(name));
  return stringOf(Object.entries(given).find(([key]) => key.toLowerCase() === name)?.[1]);
}

/** `Retry-After` is a number of seconds or a date. A pause of nothing is left to the turn's own policy. */
function retryAfterMsOf(response: Fields): number | undefined {
  const after = headerOf(response, 'retry-after') ?? '';
  const pauses = [Number(headerOf(response, 'retry-after-ms')), Number(after) * 1_000];
  if (Number.isNaN(Number(after))) pauses.push(Date.parse(after) - Date.now());
  return pauses.find((ms) => ms > 0 && Number.isFinite(ms));
}

function statusOf({ status, statusCode }: Fields): number | undefined {
  return [status, statusCode].find((each): each is number => Number.isInteger(each) && Number(each) >= 400);
}

/** The same failure, which ends its turn with no other attempt. */
export function finalError(error: unknown): Error {
  return Object.assign(copyOf(error), { final: true });
}

function copyOf(error: unknown): Error {
  const { name, code, status } = fieldsOf(error);
  const message = stringOf(fieldsOf(error).message) ?? messageOf(error);
  return Object.assign(new Error(message, { cause: error }), defined({ name: stringOf(name), code, status }));
}

/**
 * What to throw for the failure of a call to a model. One that the provider would give again is `final`, and one that
 * says when to come back has `retryAfterMs`. Without an HTTP status, as for a lost connection, it is left as it is, and
 * so is tried again.
 */
export function providerError(error: unknown): unknown {
  // The AI SDK keeps the last of its own attempts in `lastError`.
  const causes = causesOf(error).flatMap((cause) => [cause, ...causesOf(cause.lastError)]);
  const response = causes.find(statusOf);
  const status = response && statusOf(response);
  if (!response || status === undefined) return error;

  const codes = [response.code, fieldsOf(fieldsOf(response.data).error).code];
  const advice = headerOf(response, 'x-should-retry');
  const passes = advice ? advice === 'true' : status >= 500 || PASSING_STATUSES.includes(status);
  if (!passes || codes.includes(OUT_OF_CREDIT)) return Object.assign(finalError(error), { status });
  return Object.assign(copyOf(error), defined({ status, retryAfterMs: retryAfterMsOf(response) }));
}
