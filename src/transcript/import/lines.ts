import { isUtf8 } from 'node:buffer';
import { createReadStream } from 'node:fs';
import { decoderFor } from '../../util/decode.js';
import { BatonError, messageOf } from '../../util/errors.js';

export const MAX_LINE_BYTES = 16 * 1024 * 1024;
const LINE_FEED = 0x0a;

export interface Line {
  /** Counted from 1. */
  number: number;
  /** Without surrounding space or a byte order mark. Only the opening, when the line is too long. */
  text: string;
  bytes: number;
  fault?: 'too_long' | 'not_utf8';
  /** False for a last line that no line break follows. */
  terminated: boolean;
}

export function unreadable(path: string, cause: unknown): BatonError {
  if ((cause as NodeJS.ErrnoException).code === 'ENOENT') {
    return new BatonError('NOT_FOUND', `${path}: there is no such file. Check the path.`, { path, cause });
  }
  return new BatonError('INVALID_INPUT', `${path} cannot be read: ${messageOf(cause)}`, { path, cause });
}

/** The file's bytes, as UTF-8. Those that already are pass unchecked, so that one bad line can be named or skipped. */
async function* readUtf8(path: string, onRead?: (bytes: number) => void): AsyncIterable<Buffer> {
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  let read = 0;
  try {
    for await (const chunk of createReadStream(path, { highWaterMark: 256 * 1024 }) as AsyncIterable<Buffer>) {
      decoder ??= await decoderFor(chunk);
      read += chunk.length;
      yield decoder.encoding === 'utf-8' ? chunk : Buffer.from(decoder.decode(chunk, { stream: true }));
      onRead?.(read);
    }
  } catch (error) {
    throw unreadable(path, error);
  }
}

/** The lines that are not blank. No more than `maxBytes` of a line is ever held. */
export async function* readLines(
  path: string,
  maxBytes: number,
  onRead?: (bytes: number) => void,
): AsyncIterable<Line> {
  let parts: Buffer[] = [];
  let bytes = 0;
  let number = 0;
  const collect = (part: Buffer): void => {
    bytes += part.length;
    if (bytes <= maxBytes) parts.push(part);
    else parts.length = Math.min(parts.length, 1);
  };
  const finish = (terminated: boolean): Line => {
    const whole = parts.length === 1 ? (parts[0] as Buffer) : Buffer.concat(parts);
    const fault = bytes > maxBytes ? 'too_long' : isUtf8(whole) ? undefined : 'not_utf8';
    const line: Line = { number: ++number, text: whole.toString().trim(), bytes, fault, terminated };
    parts = [];
    bytes = 0;
    return line;
  };

  for await (const chunk of readUtf8(path, onRead)) {
    let start = 0;
    for (let end = chunk.indexOf(LINE_FEED); end >= 0; end = chunk.indexOf(LINE_FEED, start)) {
      collect(chunk.subarray(start, end));
      start = end + 1;
      const line = finish(true);
      if (line.text || line.fault) yield line;
    }
    if (start < chunk.length) collect(chunk.subarray(start));
  }
  const last = finish(false);
  if (last.text || last.fault) yield last;
}
