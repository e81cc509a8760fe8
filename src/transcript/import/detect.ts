import { HAS_NUL } from '../../util/decode.js';
import { BatonError } from '../../util/errors.js';
import { type Fields, isFields } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import { chat } from './chat.js';
import { claudeCode } from './claude-code.js';
import { codex } from './codex.js';
import { listKeyOf, notATranscript } from './document.js';
import { flat } from './flat.js';
import type { Format } from './format.js';
import { MAX_LINE_BYTES, readLines } from './lines.js';

const FORMATS = [codex, claudeCode, flat, chat];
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

function formatOf(head: Fields[]): Format | undefined {
  for (const record of head) {
    const format = FORMATS.find((each) => each.recognises(record, head));
    if (format) return format;
  }
  return head.some((record) => typeof record.type === 'string') ? flat : undefined;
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
  throw notATranscript(path);
}
