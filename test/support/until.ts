import { setTimeout as sleep } from 'node:timers/promises';

export interface UntilOptions {
  timeoutMs?: number;
  intervalMs?: number;
  /** What is waited for, for the message of a timeout. */
  what?: string;
}

type Truthy<Value> = Exclude<Value, false | 0 | '' | null | undefined>;

/** Polls until `condition` gives something truthy, and returns that. A throw counts as "not yet". */
export async function until<Value>(
  condition: () => Value | Promise<Value>,
  { timeoutMs = 20_000, intervalMs = 10, what = String(condition) }: UntilOptions = {},
): Promise<Truthy<Value>> {
  let timer: NodeJS.Timeout | undefined;
  let cause: unknown;
  let late = false;
  const deadline = new Promise<never>((_, reject) => {
    timer = setTimeout(() => {
      late = true;
      reject(new Error(`Waited ${timeoutMs} ms for ${what}`, { cause }));
    }, timeoutMs);
  });
  async function poll() {
    while (!late) {
      try {
        const value = await condition();
        if (value) return value as Truthy<Value>;
      } catch (error) {
        cause = error;
      }
      await sleep(intervalMs);
    }
    return deadline;
  }
  return Promise.race([poll(), deadline]).finally(() => clearTimeout(timer));
}
