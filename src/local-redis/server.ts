import { randomInt } from 'node:crypto';
import { createServer } from 'node:net';
import { basename } from 'node:path';
import { BatonError } from '../util/errors.js';
import { type Guarded, type GuardedOptions, lastLines, spawnGuarded } from './guarded.js';

export const LOOPBACK = '127.0.0.1';
export const REDIS_READY = /Ready to accept connections|Sentinel ID is/;
const START_TIMEOUT_MS = 120_000;

export function isFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const probe = createServer().once('error', () => resolve(false));
    probe.listen(port, LOOPBACK, () => probe.close(() => resolve(true)));
  });
}

/** Below the range that systems give to outgoing connections, one of which could take the port during a restart. */
export async function freePort(): Promise<number> {
  for (let tries = 0; tries < 100; tries++) {
    const port = randomInt(12_000, 32_000);
    if (await isFree(port)) return port;
  }
  throw new BatonError('UNAVAILABLE', `Cannot listen on ${LOOPBACK}. Check that this process may open ports.`);
}

/** Another process may take a free port before the server binds it; then the server gets another. */
export async function onFreePort<Server>(start: (port: number) => Promise<Server>): Promise<Server> {
  for (let tries = 1; ; tries++) {
    try {
      return await start(await freePort());
    } catch (error) {
      if (tries === 5 || !(error instanceof BatonError && error.reason === 'port_in_use')) throw error;
    }
  }
}

/** Resolves when the server's own output matches `ready`. A ping could be answered by another server on the same port. */
export async function launch(path: string, args: string[], ready: RegExp, options?: GuardedOptions): Promise<Guarded> {
  const server = spawnGuarded(path, args, options);
  const streams = [server.child.stdout, server.child.stderr];
  const started = await new Promise<boolean>((resolve) => {
    const timer = setTimeout(() => finish(false), START_TIMEOUT_MS);
    function check(): void {
      if (ready.test(server.output())) finish(true);
    }
    function finish(outcome: boolean): void {
      clearTimeout(timer);
      for (const stream of streams) stream?.off('data', check);
      resolve(outcome);
    }
    for (const stream of streams) stream?.on('data', check);
    void server.exited.then(() => finish(false));
  });
  if (started) return server;
  await server.stop('SIGKILL');
  const reason = /already in use/i.test(server.output()) ? 'port_in_use' : 'not_started';
  throw new BatonError('UNAVAILABLE', `${basename(path)} did not start: ${lastLines(server.output())}`, { reason });
}

export function storageArguments(persistent: boolean): string[] {
  const log = persistent ? ['--appendonly', 'yes', '--appendfsync', 'always'] : ['--appendonly', 'no'];
  return ['--save', '', '--maxmemory-policy', 'noeviction', ...log];
}
