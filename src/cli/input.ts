import type { NewEvent } from '../index.js';
import { decodeText } from '../util/decode.js';
import { hasCode, messageOf, tooLarge } from '../util/errors.js';
import { usage } from './failure.js';

const MAX_INPUT_BYTES = 16 * 1024 * 1024;

async function readStdin(): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes > MAX_INPUT_BYTES) throw tooLarge('The input so far in bytes', bytes, MAX_INPUT_BYTES, 'Send less.');
    chunks.push(chunk);
  }
  const text = await decodeText(Buffer.concat(chunks), 'stdin').catch((error: unknown) => {
    throw usage(messageOf(error));
  });
  return text.replace(/\r?\n$/, '');
}

/** Checked here too, so that --create makes no session for input that is then refused. */
async function parseEvents(text: string): Promise<NewEvent[]> {
  const { checkInput } = await import('../api/operations.js');
  try {
    return checkInput(JSON.parse(text));
  } catch (error) {
    if (hasCode(error, 'INVALID_INPUT')) throw usage(error.message);
    if (!(error instanceof SyntaxError)) throw error;
    throw usage('With --event the input must be JSON: an object with a "type", or an array of them.');
  }
}

/** The input that a command's last arguments, or else stdin, give: as text, or with `asEvent` as JSON. */
export async function readInput(words: string[], asEvent: boolean | undefined): Promise<NewEvent[]> {
  const given = words.join(' ');
  const text = given === '-' || (words.length === 0 && !process.stdin.isTTY) ? await readStdin() : given;
  if (text.trim() === '') throw usage('There is nothing to send. Give the text, or pipe it in.');
  return asEvent ? parseEvents(text) : [{ type: 'user_input', content: text }];
}
