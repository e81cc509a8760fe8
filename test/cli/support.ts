import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import type { ConnectOptions } from '../../src/index.js';
import { spawnGuarded } from '../../src/local-redis/guarded.js';
import { deploy } from '../support/deployment.js';
import { scratchFolder } from '../support/servers.js';
import { until } from '../support/until.js';

export const MAIN = fileURLToPath(new URL('../../dist/src/cli/main.js', import.meta.url));
export const fixture = (name: string) => fileURLToPath(new URL(`../fixtures/transcripts/${name}`, import.meta.url));

export interface RunOptions {
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  input?: string;
}

/** Starts the built command, in an empty folder and without the developer's own settings. */
export async function start(args: string[], { env, cwd, input }: RunOptions = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('BATON_'));
  const { child, stop } = spawnGuarded(process.execPath, [MAIN, ...args], {
    cwd: cwd ?? scratchFolder(),
    env: { ...Object.fromEntries(inherited), ...env },
    stdio: 'pipe',
  });
  onTestFinished(async () => void (await stop('SIGKILL')));
  const seen = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream]?.on('data', (text) => {
      seen[stream] += text;
    });
  }
  child.stdin?.on('error', () => undefined).end(input);
  const closed = new Promise<number | null>((resolve) => child.once('close', resolve));
  const done = closed.then((code) => ({
    code,
    ...seen,
    get json() {
      return JSON.parse(seen.stdout);
    },
  }));
  const sees = (pattern: RegExp) =>
    until(() => pattern.exec(seen.stdout + seen.stderr), { timeoutMs: 50_000, what: String(pattern) });
  return { child, done, sees };
}

/** Runs the built command to its end. */
export async function baton(args: string[], options: RunOptions = {}) {
  return (await start(args, options)).done;
}

export function isAlive(pid: number) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** A deployment, and the command set to it, in a folder of its own. */
export async function terminal(options: ConnectOptions = {}) {
  const deployment = await deploy(options);
  const where = { env: deployment.env, cwd: scratchFolder() };
  return {
    ...deployment,
    cwd: where.cwd,
    run: (...args: string[]) => baton(args, where),
    begin: (...args: string[]) => start(args, where),
  };
}

/** What a failure looks like: nothing among the results, and the cause on stderr. */
export const failure = (code: 1 | 2, cause: string) => ({ code, stdout: '', stderr: expect.stringContaining(cause) });
