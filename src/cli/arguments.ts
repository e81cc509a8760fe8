// Parsers of flags and arguments. What they refuse is wrong usage.
import { InvalidArgumentError } from 'commander';

const UNITS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1_000, ms: 1 };

export function wholeNumber(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('Expected a whole number.');
  return Number(text);
}

/** 0 stands for any free port. */
export function port(text: string): number {
  if (wholeNumber(text) > 65_535) throw new InvalidArgumentError('Expected a port from 0 to 65535.');
  return Number(text);
}

/** Separated by commas, or given more than once. */
export function list(text: string, earlier: string[] = []): string[] {
  const items = text.split(',').map((item) => item.trim());
  if (items.includes('')) throw new InvalidArgumentError('Expected names with commas between them.');
  return [...earlier, ...items];
}

/** In milliseconds. A bare number is refused, since a guess at its unit could delete sessions early. */
export function duration(text: string): number {
  if (text === '0') return 0;
  const [, amount, unit] = /^(\d{1,9}(?:\.\d+)?)(ms|[smhd])$/.exec(text) ?? [];
  if (!unit) throw new InvalidArgumentError('Expected a duration with its unit, such as 500ms, 90s, 15m, 12h or 30d.');
  return Math.round(Number(amount) * UNITS[unit as keyof typeof UNITS]);
}

/** The reverse of `duration`, in the largest unit that is exact. */
export function spellDuration(ms: number): string {
  const [unit, size] = Object.entries(UNITS).find(([, each]) => ms % each === 0) ?? ['ms', 1];
  return ms === 0 ? '0' : `${ms / size}${unit}`;
}

export function json(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new InvalidArgumentError('Expected JSON.');
  }
}
