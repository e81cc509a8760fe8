import { createRequire } from 'node:module';
import { forTerminal } from '../util/terminal.js';

const PROGRESS_MS = { terminal: 100, log: 2_000 };
/** Bounds the work on a long text. An emoji of two columns has up to 15 UTF-16 units. */
const MAX_UNITS_PER_COLUMN = 8;
let progressShown = false;
// A terminal's line is wiped afterwards, so it may show at once. Quick work leaves nothing in a log.
let progressAt = process.stderr.isTTY ? -Infinity : performance.now();
let widths: typeof import('string-width') | undefined;

/** Loaded on first use: it takes a third of the time of `baton --help`, and many commands measure no text. */
function stringWidth(text: string): number {
  widths ??= createRequire(import.meta.url)('string-width') as typeof import('string-width');
  return widths.default(text);
}

function clearProgress(): void {
  if (progressShown) process.stderr.write('\r\x1b[K');
  progressShown = false;
}

/** Writes to stdout as it is. It waits while the reader is behind, and throws when the reader is gone. */
export function write(text: string): Promise<void> {
  clearProgress();
  return new Promise((resolve, reject) => process.stdout.write(text, (error) => (error ? reject(error) : resolve())));
}

/** A reader that has seen enough, as `head` has, is no failure. */
export function isClosedPipe(error: unknown): boolean {
  return (error as NodeJS.ErrnoException | undefined)?.code === 'EPIPE';
}

/** A line of results, with whatever a terminal would obey spelled out. Await it in a loop of any length. */
export function print(text = ''): Promise<void> {
  return write(`${forTerminal(text)}\n`);
}

/** A line for the person, on stderr. */
export function warn(text: string): void {
  clearProgress();
  process.stderr.write(`${forTerminal(text)}\n`);
}

/** How far long work has come: one changing line on a terminal, and now and then a line elsewhere. Call it freely. */
export function progress(text: string): void {
  const { isTTY, columns } = process.stderr;
  if (performance.now() - progressAt < (isTTY ? PROGRESS_MS.terminal : PROGRESS_MS.log)) return;
  progressAt = performance.now();
  progressShown = isTTY;
  process.stderr.write(isTTY ? `\r\x1b[K${oneLine(text, (columns || 80) - 1)}` : `${oneLine(text)}\n`);
}

export function toJson(value: unknown, indent?: number): string {
  return JSON.stringify(value ?? null, undefined, indent);
}

/** Text that is safe on one line, cut to `width` columns of a terminal. */
export function oneLine(text: string, width = Infinity): string {
  const line = forTerminal(text.slice(0, width * MAX_UNITS_PER_COLUMN).replace(/\s*[\t\n\r]\s*/g, ' '));
  if (width === Infinity || stringWidth(line) <= width) return line;
  let used = 0;
  for (const { segment, index } of new Intl.Segmenter().segment(line)) {
    used += stringWidth(segment);
    if (used >= width) return `${line.slice(0, index)}…`;
  }
  return line;
}

export type Cell = string | number | null | undefined;

/** Aligned columns, with numbers to the right. Without headings it suits names and values. */
export function table(headings: string[], rows: Cell[][]): string {
  const textOf = (cell: Cell): string => (typeof cell === 'number' ? count(cell) : oneLine(cell ?? '-'));
  const lines = (headings.length > 0 ? [headings, ...rows] : rows).map((row) => row.map(textOf));
  const columns = (lines[0] ?? []).map((_, column) => ({
    width: lines.reduce((width, line) => Math.max(width, stringWidth(line[column] ?? '')), 0),
    right: headings.length > 0 && rows.some((row) => typeof row[column] === 'number'),
  }));
  const pad = (text: string, column: number): string => {
    const { width = 0, right = false } = columns[column] ?? {};
    const space = ' '.repeat(Math.max(0, width - stringWidth(text)));
    return right ? space + text : text + space;
  };
  return lines.map((line) => line.map(pad).join('  ').trimEnd()).join('\n');
}

/** `1,200`, or with a noun `1 record` and `1,200 records`. */
export function count(amount: number, noun?: string, plural = `${noun}s`): string {
  const digits = String(amount).replace(/\B(?=(\d{3})+$)/g, ',');
  return noun === undefined ? digits : `${digits} ${amount === 1 ? noun : plural}`;
}

/** The text that ends a command's `--help`. */
export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;
}

/** One JSON array, printed as its items arrive. */
export async function printJsonArray(items: AsyncIterable<unknown>): Promise<void> {
  let separator = '[\n';
  for await (const item of items) {
    await write(separator + forTerminal(toJson(item)));
    separator = ',\n';
  }
  await print(separator === ',\n' ? '\n]' : '[]');
}
