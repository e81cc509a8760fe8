import type { Logger } from 'pino';
import type { Duty } from './pass.js';

const WINDOW_MS = 60_000;
const LINES_A_WINDOW = 10;

/**
 * Logs what goes wrong in background work, which meets the same fault on every pass and in every session.
 * Each minute a duty gets a few lines, all different. Its next line says how many were left out.
 */
export class FailureLog {
  readonly #logger: Logger | undefined;
  readonly #windows = new Map<Duty, { endsAt: number; lines: Set<string>; omitted: number }>();

  constructor(logger: Logger | undefined) {
    this.#logger = logger;
  }

  write(level: 'warn' | 'error', duty: Duty, facts: object, message: string): void {
    const now = performance.now();
    const window = this.#windows.get(duty) ?? { endsAt: now, lines: new Set<string>(), omitted: 0 };
    this.#windows.set(duty, window);
    if (now >= window.endsAt) {
      window.endsAt = now + WINDOW_MS;
      window.lines.clear();
    }
    const line = JSON.stringify([message, facts]);
    if (window.lines.has(line) || window.lines.size >= LINES_A_WINDOW) {
      window.omitted++;
      return;
    }
    window.lines.add(line);
    this.#logger?.[level]({ duty, ...facts, omitted: window.omitted || undefined }, message);
    window.omitted = 0;
  }
}
