import { stat } from 'node:fs/promises';
import { EVENT_SCHEMAS, isKnownType, type SessionEvent } from '../../model/events.js';
import { BatonError, type ErrorFacts } from '../../util/errors.js';
import { copyJson } from '../../util/json.js';
import { defined, type Fields, isFields } from '../../util/objects.js';
import { invalid, validate } from '../../util/validate.js';
import { chat } from './chat.js';
import { detect } from './detect.js';
import { type ChatDocument, readDocument } from './document.js';
import type { Format, TranscriptFormat } from './format.js';
import { type Line, MAX_LINE_BYTES, readLines, unreadable } from './lines.js';
import { withOrigin } from './original.js';

export type { TranscriptFormat } from './format.js';
export { originalFile, originalRecords } from './original.js';

/** A record that was left out. */
export interface ImportProblem {
  /** Counted from 1. In a chat document, the number of the message. */
  line: number;
  message: string;
}

export interface TranscriptOptions {
  /** Report damaged records and go on, rather than refuse the file. */
  skipBadLines?: boolean;
  onProblem?(problem: ImportProblem): void;
  onProgress?(bytesRead: number, totalBytes: number): void;
}

export interface Transcript {
  format: TranscriptFormat;
  /** Reads the file as it is iterated, and throws on reaching damage. */
  events: AsyncIterable<SessionEvent>;
}

/** Opens a transcript of any known format as a stream of events. */
export async function openTranscript(path: string, options: TranscriptOptions = {}): Promise<Transcript> {
  const file = await stat(path).catch((error: unknown) => {
    throw unreadable(path, error);
  });
  if (!file.isFile()) throw invalid(path, 'not a regular file. Give the path of a transcript file.');
  const source = { ...options, path, size: file.size };
  const found = await detect(path);
  if (found === 'document') {
    return { format: 'chat', events: documentEvents(source, await readDocument(path, file.size)) };
  }
  return { format: found.format.name, events: lineEvents(source, found.format, found.head) };
}

interface Source extends TranscriptOptions {
  path: string;
  size: number;
}

function createConverter(format: Format): (record: unknown) => SessionEvent[] {
  const map = format.createMapper();
  return (record) => {
    if (!isFields(record)) throw new BatonError('INVALID_INPUT', 'not a JSON object');
    copyJson(record, 'record');
    const events = withOrigin(format.name, record, map(record));
    for (const event of events) {
      copyJson(event, event.type);
      if (isKnownType(event.type)) validate(EVENT_SCHEMAS[event.type], event, event.type);
    }
    return events;
  };
}

function parseLine({ text, fault, bytes }: Line): unknown {
  if (fault === 'too_long') {
    const facts = { dimension: 'line', value: bytes, limit: MAX_LINE_BYTES };
    throw new BatonError('TOO_LARGE', `${bytes} bytes long, over the limit of 16 MiB`, facts);
  }
  if (fault) throw new BatonError('INVALID_INPUT', 'not valid UTF-8', { reason: 'syntax' });
  try {
    return JSON.parse(text);
  } catch {
    throw new BatonError('INVALID_INPUT', 'not valid JSON', { reason: 'syntax' });
  }
}

/** Refuses the file for a damaged record, or reports the record when those are to be skipped. */
function reject(source: Source, unit: 'line' | 'message', line: number, error: unknown): void {
  if (!(error instanceof BatonError)) throw error;
  const problem = error.message.replace(/\.$/, '');
  if (source.skipBadLines) {
    source.onProblem?.({ line, message: `${problem}; the ${unit} was left out` });
    return;
  }
  const { dimension, value, limit } = error;
  const facts: ErrorFacts = defined({ path: source.path, line, dimension, value, limit });
  const remedy = 'Mend it, or leave it out with --skip-bad-lines (skipBadLines).';
  throw new BatonError(error.code, `${source.path}, ${unit} ${line}: ${problem}. ${remedy}`, facts);
}

async function* lineEvents(source: Source, format: Format, head: Fields[]): AsyncIterable<SessionEvent> {
  const convert = createConverter(format);
  if (format.start) yield format.start(head);
  // The program that writes the file may still be adding to it.
  const onRead = (bytes: number): void => source.onProgress?.(bytes, Math.max(bytes, source.size));
  for await (const line of readLines(source.path, MAX_LINE_BYTES, onRead)) {
    let events: SessionEvent[] = [];
    try {
      events = convert(parseLine(line));
    } catch (error) {
      const isTorn = !line.terminated && error instanceof BatonError && error.reason === 'syntax';
      if (isTorn) source.onProblem?.({ line: line.number, message: 'the last line is cut off, and was left out' });
      else reject(source, 'line', line.number, error);
      if (!isTorn && format.gap) events = [format.gap];
    }
    yield* events;
  }
}

async function* documentEvents(
  source: Source,
  { messages, wrapper, model }: ChatDocument,
): AsyncIterable<SessionEvent> {
  const convert = createConverter(chat);
  yield defined({ type: 'session_start', model, imported: { format: chat.name, document: wrapper } });
  for (const [index, message] of messages.entries()) {
    let events: SessionEvent[] = [];
    try {
      events = convert(message);
    } catch (error) {
      reject(source, 'message', index + 1, error);
    }
    yield* events;
    source.onProgress?.(Math.round((source.size * (index + 1)) / messages.length), source.size);
  }
}
