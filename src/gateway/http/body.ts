import { BatonError } from '../../index.js';
import { invalid } from '../../util/validate.js';

const MAX_NESTING = 200;

const [QUOTE, BACKSLASH, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\[]{}');
const utf8 = new TextDecoder('utf-8', { fatal: true });

/** Looks at the bytes, because parsing megabytes of open brackets would hold up every other request. */
function isTooDeep(bytes: Buffer): boolean {
  let depth = 0;
  let inString = false;
  for (let at = 0; at < bytes.length; at++) {
    const byte = bytes[at];
    if (byte === QUOTE) inString = !inString;
    else if (inString) at += byte === BACKSLASH ? 1 : 0;
    else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) depth--;
    else if ((byte === OPEN_ARRAY || byte === OPEN_OBJECT) && ++depth > MAX_NESTING) return true;
  }
  return false;
}

/** A key such as `__proto__` is data like any other: it stays an own property, and bodies are never merged. */
export function parseBody(bytes: Buffer): unknown {
  if (bytes.length === 0) return undefined;
  if (isTooDeep(bytes)) {
    const facts = { path: 'body', dimension: 'nesting', limit: MAX_NESTING };
    throw new BatonError('INVALID_INPUT', `body: is nested deeper than ${MAX_NESTING} levels. Flatten it.`, facts);
  }
  try {
    return JSON.parse(utf8.decode(bytes));
  } catch (error) {
    throw invalid('body', `is not JSON in UTF-8 (${(error as Error).message})`);
  }
}
