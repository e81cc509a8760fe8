import { BatonError } from '../../util/errors.js';
import { type Fields, fieldsOf, isFields } from '../../util/objects.js';
import { readLines } from './lines.js';
import type { Wrapper } from './original.js';

const MAX_DOCUMENT_BYTES = 64 * 1024 * 1024;
const LIST_KEYS = ['history', 'messages'];

/** A chat transcript that is one JSON value. */
export interface ChatDocument {
  messages: unknown[];
  wrapper: Wrapper;
  /** What the document says of the session. */
  header: Fields;
}

/** The field under which an object holds a list of messages. */
export function listKeyOf(value: Fields): string | undefined {
  // Codex's first rollouts had `session` and `items`.
  return [...LIST_KEYS, ...(isFields(value.session) ? ['items'] : [])].find((key) => Array.isArray(value[key]));
}

const KNOWN =
  'Baton reads the files of Claude Code, Codex, Gemini CLI and Cursor, lists of chat or AI SDK messages, and JSONL of events that each have a type';

export function notATranscript(path: string, lack: string): BatonError {
  const message = `${path} is not a transcript that Baton knows. ${lack}. ${KNOWN}.`;
  return new BatonError('INVALID_INPUT', message, { path, reason: 'not_a_transcript' });
}

function syntaxError(text: string): string {
  try {
    JSON.parse(text);
    return '';
  } catch (error) {
    return (error as SyntaxError).message;
  }
}

/** V8 gives no position for an unexpected token, so that is found as the shortest prefix which has one. */
function faultPosition(text: string, message: string): number {
  const stated = /at position (\d+)(?: \(line.*)?$/.exec(message);
  if (stated) return Number(stated[1]);
  let [sound, faulty] = [0, text.length];
  while (message.startsWith('Unexpected token') && faulty - sound > 1) {
    const middle = (sound + faulty) >>> 1;
    if (syntaxError(text.slice(0, middle)).startsWith('Unexpected token')) faulty = middle;
    else sound = middle;
  }
  return faulty - 1;
}

async function readText(path: string): Promise<string> {
  let text = '';
  let number = 1;
  for await (const line of readLines(path, 2 * MAX_DOCUMENT_BYTES)) {
    if (line.fault) {
      const message = `${path}, line ${line.number}: not valid UTF-8. Save the file as UTF-8.`;
      throw new BatonError('INVALID_INPUT', message, { path, line: line.number });
    }
    text += '\n'.repeat(line.number - number) + line.text;
    number = line.number;
  }
  return text;
}

function parse(path: string, text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    // V8's message quotes the text, which may hold secrets.
    const line = text.slice(0, faultPosition(text, (error as SyntaxError).message)).split('\n').length;
    const message = `${path}, line ${line}: not valid JSON. The file is one document, so it must be mended first.`;
    throw new BatonError('INVALID_INPUT', message, { path, line });
  }
}

export async function readDocument(path: string, size: number): Promise<ChatDocument> {
  if (size > MAX_DOCUMENT_BYTES) {
    const message = `${path} is one JSON document of ${size} bytes, over the limit of ${MAX_DOCUMENT_BYTES}. Write it with one message a line, which has no limit.`;
    throw new BatonError('TOO_LARGE', message, { path, dimension: 'document', value: size, limit: MAX_DOCUMENT_BYTES });
  }
  const value = parse(path, await readText(path));
  const fields = fieldsOf(value);
  const key = listKeyOf(fields);
  const messages = key === undefined ? value : fields[key];
  if (!Array.isArray(messages)) throw notATranscript(path, 'It has no list under `messages` or `history`');
  const wrapper = key === undefined ? {} : { key, fields: { ...fields, [key]: null } };
  return { messages, wrapper, header: key === 'items' ? fieldsOf(fields.session) : fields };
}
