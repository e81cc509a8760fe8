import { EVENT_SCHEMAS, isKnownType, type SessionEvent } from '../../model/events.js';
import { truncate } from '../../model/names.js';
import { BatonError, type ErrorFacts } from '../../util/errors.js';
import { copyJson } from '../../util/json.js';
import { defined, type Fields, isFields } from '../../util/objects.js';
import { validate } from '../../util/validate.js';
import { flat } from './flat.js';
import type { Format } from './format.js';
import { withOrigin } from './original.js';

/** A record that was left out, or a warning about the whole file. */
export interface ImportProblem {
  /** Counted from 1. In a chat document, the number of the message. */
  line: number;
  message: string;
  /** Nothing was left out, but the file's events are of types that Baton does not read. */
  warning?: true;
}

export interface TranscriptOptions {
  /** Report damaged records and go on, rather than refuse the file. */
  skipBadLines?: boolean;
  onProblem?(problem: ImportProblem): void;
  onProgress?(bytesRead: number, totalBytes: number): void;
}

export interface Source extends TranscriptOptions {
  path: string;
  size: number;
}

/** Turns the records of one file into events, and notes how much of it was understood. */
export class Converter {
  private readonly source: Source;
  private readonly format: Format;
  private readonly map: (record: Fields) => SessionEvent[];
  private hasMessages = false;
  private unknownType: { type: string; line: number } | undefined;
  private firstFault: string | undefined;

  constructor(source: Source, format: Format) {
    this.source = source;
    this.format = format;
    this.map = format.createMapper();
  }

  convert(record: unknown, line: number): SessionEvent[] {
    if (!isFields(record)) throw new BatonError('INVALID_INPUT', 'not a JSON object');
    copyJson(record, 'record');
    const events = withOrigin(this.format.name, record, this.map(record));
    for (const event of events) {
      copyJson(event, event.type);
      if (isKnownType(event.type)) validate(EVENT_SCHEMAS[event.type], event, event.type);
    }
    for (const { type } of events) {
      this.hasMessages ||= type === 'user_input' || type === 'llm_response';
      if (!isKnownType(type) && !type.startsWith('imported.')) this.unknownType ??= { type, line };
    }
    return events;
  }

  /** Refuses the file for a damaged record, or reports the record when those are to be skipped. */
  reject(unit: 'line' | 'message', line: number, error: unknown): void {
    const { source } = this;
    if (!(error instanceof BatonError)) throw error;
    const problem = error.message.replace(/\.$/, '');
    if (source.skipBadLines) {
      this.firstFault ??= `${unit} ${line}: ${problem}`;
      source.onProblem?.({ line, message: `${problem}; the ${unit} was left out` });
      return;
    }
    const { dimension, value, limit } = error;
    const facts: ErrorFacts = defined({ path: source.path, line, dimension, value, limit });
    const remedy = 'Mend it, or leave it out with --skip-bad-lines (skipBadLines).';
    throw new BatonError(error.code, `${source.path}, ${unit} ${line}: ${problem}. ${remedy}`, facts);
  }

  /** A file without a message may be a program's own events, or a transcript of an unknown shape. */
  end(): void {
    const { path, onProblem } = this.source;
    if (this.hasMessages) return;
    if (this.firstFault && this.format !== flat) {
      const message = `${path} has no message that Baton can read, as ${this.format.name} or otherwise. See ${this.firstFault}.`;
      throw new BatonError('INVALID_INPUT', message, { path });
    }
    if (this.format !== flat || !this.unknownType) return;
    const { type, line } = this.unknownType;
    const message = `no event is a user_input or an llm_response, so the session has no messages; types such as ${JSON.stringify(truncate(type, 60))} were imported as raw events`;
    if (onProblem) onProblem({ line, message, warning: true });
    else process.emitWarning(`${path}: ${message}`, 'BatonWarning');
  }
}
