import { stat } from 'node:fs/promises';
import type { SessionEvent } from '../../model/events.js';
import { BatonError } from '../../util/errors.js';
import { defined, type Fields, stringOf } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import { Converter, type Source, type TranscriptOptions } from './converter.js';
import { detect, detectDocument } from './detect.js';
import { type ChatDocument, readDocument } from './document.js';
import type { Format, TranscriptFormat } from './format.js';
import { type Line, MAX_LINE_BYTES, readLines, unreadable } from './lines.js';

export type { ImportProblem, TranscriptOptions } from './converter.js';
export type { TranscriptFormat } from './format.js';
export { originalFile, originalRecords } from './original.js';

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
  if (found !== 'document') return { format: found.format.name, events: lineEvents(source, found.format, found.head) };
  const document = await readDocument(path, file.size);
  const { format, head } = detectDocument(path, document);
  return { format: format.name, events: documentEvents(source, format, head, document) };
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

async function* lineEvents(source: Source, format: Format, head: Fields[]): AsyncIterable<SessionEvent> {
  const converter = new Converter(source, format);
  if (format.start) yield format.start(head);
  // The program that writes the file may still be adding to it.
  const onRead = (bytes: number): void => source.onProgress?.(bytes, Math.max(bytes, source.size));
  for await (const line of readLines(source.path, MAX_LINE_BYTES, onRead)) {
    let events: SessionEvent[] = [];
    try {
      events = converter.convert(parseLine(line), line.number);
    } catch (error) {
      const isTorn = !line.terminated && error instanceof BatonError && error.reason === 'syntax';
      if (isTorn) source.onProblem?.({ line: line.number, message: 'the last line is cut off, and was left out' });
      else converter.reject('line', line.number, error);
      if (!isTorn && format.gap) events = [format.gap];
    }
    yield* events;
  }
  converter.end();
}

async function* documentEvents(
  source: Source,
  format: Format,
  head: Fields[],
  { messages, wrapper, header }: ChatDocument,
): AsyncIterable<SessionEvent> {
  const converter = new Converter(source, format);
  const start = format.start?.(head) ?? defined({ type: 'session_start', model: stringOf(header.model) });
  yield { ...start, imported: { format: format.name, document: wrapper } };
  for (const [index, message] of messages.entries()) {
    let events: SessionEvent[] = [];
    try {
      events = converter.convert(message, index + 1);
    } catch (error) {
      converter.reject('message', index + 1, error);
    }
    yield* events;
    source.onProgress?.(Math.round((source.size * (index + 1)) / messages.length), source.size);
  }
  converter.end();
}
