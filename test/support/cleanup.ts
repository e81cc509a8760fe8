import { mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const pending = new Set<() => Promise<void>>();

/** Gives a function that runs `stop` once. If nobody calls it, `stopAll` does. */
export function tracked(stop: () => unknown): () => Promise<void> {
  let stopping: Promise<void> | undefined;
  const once = () => {
    stopping ??= (async () => {
      await stop();
    })().finally(() => pending.delete(once));
    return stopping;
  };
  pending.add(once);
  return once;
}

/** Stops every server, proxy and process still running, newest first. Vitest calls it after each file. */
export async function stopAll(): Promise<void> {
  for (const stop of [...pending].reverse()) await stop();
}

/** An empty folder that `stopAll` removes. */
export function scratchFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'baton-test-'));
  tracked(() => rm(folder, { recursive: true, force: true, maxRetries: 3 }));
  return folder;
}
