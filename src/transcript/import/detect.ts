import { HAS_NUL } from '../../util/decode.js';
import { BatonError } from '../../util/errors.js';
import { type Fields, isFields } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import { aiSdk, hasProviderCall } from './ai-sdk.js';
import { chat } from './chat.js';
import { claudeCode } from './claude-code.js';
import { codex } from './codex.js';
import { cursor } from './cursor.js';
import { type ChatDocument, listKeyOf, notATranscript } from './document.js';
import { flat } from './flat.js';
import type { Format } from './format.js';
import { geminiCli } from './gemini-cli.js';
import { MAX_LINE_BYTES, readLines } from './lines.js';

/** `chat` is not among them, since its plain messages are also those of the AI SDK. */
const FORMATS = [codex, claudeCode, flat, geminiCli, cursor, aiSdk];
const DOCUMENT_FORMATS = [codex, geminiCli, cursor, aiSdk];
const HEAD_LINES = 100;
const HEAD_BYTES = 4 * 1024 * 1024;

function parseRecord(text: string): Fields | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return isFields(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

function recognised(formats: Format[], head: Fields[]): Format | undefined {
  for (const record of head) {
    const format = formats.find((each) => each.recognises(record, head));
    // `chat` also reads a list that mixes the two.
    if (format) return format === aiSdk && head.some(hasProviderCall) ? chat : format;
  }
  return undefined;
}

function formatOf(head: Fields[]): Format | undefined {
  const format = recognised(FORMATS, head);
  if (format && format !== flat) return format;
  const first = head.find((record) => chat.recognises(record, head) || flat.recognises(record, head));
  if (first) return chat.recognises(first, head) ? chat : flat;
  return head.some((record) => typeof record.type === 'string') ? flat : undefined;
}

/** The format of a document, and what that was told by: the fields around the list, and then the list's records. */
export function detectDocument(path: string, { messages, header }: ChatDocument): { format: Format; head: Fields[] } {
  const records = messages.filter(isFields);
  const head = [header, ...records];
  const format = recognised(DOCUMENT_FORMATS, head) ?? (records.some((record) => 'role' in record) ? chat : undefined);
  if (format) return { format, head };
  const [first] = records;
  if (first && 'type' in first) {
    throw notATranscript(
      path,
      "Its messages have no role. If they are events, write one record a line, as `jq -c '.[]'` does",
    );
  }
  throw notATranscript(path, first ? 'Its messages have no role' : 'Its list has no message');
}

/** Tells from its first lines whether a file is one JSON document, or JSONL and of which format. */
export async function detect(path: string): Promise<'document' | { format: Format; head: Fields[] }> {
  const head: Fields[] = [];
  let opening: string | undefined;
  let [lines, bytes] = [0, 0];
  for await (const line of readLines(path, MAX_LINE_BYTES)) {
    const record = line.fault ? undefined : parseRecord(line.text);
    if (opening === undefined) {
      opening = line.text;
      const isList = /^\[\s*(?:[{\]]|$)/.test(opening);
      const isWrapper = record
        ? !('type' in record) && listKeyOf(record)
        : /^\{(?:$|\s*"(?:history|messages)")/.test(opening);
      if (isList || isWrapper) return 'document';
    }
    if (record) head.push(record);
    bytes += record ? line.bytes : 0;
    if (++lines >= HEAD_LINES || bytes > HEAD_BYTES) break;
  }
  if (opening === undefined) {
    const message = `${path} is empty, so there is nothing to import.`;
    throw new BatonError('INVALID_INPUT', message, { path, reason: 'not_a_transcript' });
  }
  const format = formatOf(head);
  if (format) return { format, head };
  if (opening.includes('\0')) throw invalid(path, HAS_NUL);
  if (opening.includes('}\r{')) throw invalid(path, 'its lines end in CR alone. Save it with LF or CRLF.');
  if (head.length === 0 && opening.startsWith('{')) return 'document';
  throw notATranscript(path, head.length > 0 ? 'Its records have neither a type nor a role' : 'It is not JSON');
}
