import type { Serializable } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { type Exit, spawnGuarded } from '../../src/local-redis/guarded.js';
import { tracked } from './cleanup.js';
import { until } from './until.js';

// biome-ignore lint/suspicious/noExplicitAny: each test knows what its own fixture says
type Message = any;
/** A message that is this string or has it as its `type`, or a predicate. */
type Match = string | ((message: Message) => unknown);

export interface FixtureOptions {
  args?: string[];
  /** Added to this process's environment. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  /** Options for Node itself. */
  execArgv?: string[];
}

export interface Fixture {
  pid: number;
  /** All that it has sent with `process.send`. */
  messages: Message[];
  exited: Promise<Exit>;
  /** A message to a process that has ended is dropped. */
  send(message: Serializable): void;
  listen(listener: (message: Message) => void): void;
  /** The first matching message that no earlier call took. Rejects, with the output, if the process ends first. */
  next(match?: Match, timeoutMs?: number): Promise<Message>;
  signal(signal: NodeJS.Signals): void;
  /** The end of its stdout and stderr. */
  output(): string;
  /** SIGKILL, resolved once the process is gone. */
  stop(): Promise<void>;
}

/** Runs a module in a process of its own, which cannot outlive this one. There, `agent-baton` resolves to `dist`. */
export function forkFixture(file: string | URL, { args = [], env, cwd, execArgv = [] }: FixtureOptions = {}): Fixture {
  const path = file instanceof URL ? fileURLToPath(file) : file;
  const { child, exited, output, stop } = spawnGuarded(process.execPath, [...execArgv, path, ...args], {
    cwd,
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
  });
  const messages: Message[] = [];
  const unread: Message[] = [];
  let exit: Exit | undefined;
  child.on('message', (message) => {
    messages.push(message);
    unread.push(message);
  });
  void exited.then((how) => {
    exit = how;
  });

  async function next(match: Match = () => true, timeoutMs = 20_000) {
    const matches = typeof match === 'string' ? (message: Message) => (message?.type ?? message) === match : match;
    const take = () => {
      const index = unread.findIndex(matches);
      if (index >= 0) return unread.splice(index, 1);
      return exit && [];
    };
    const taken = await until(take, { timeoutMs, intervalMs: 2 }).catch(() => []);
    if (taken.length > 0) return taken[0];
    const state = exit ? `ended (${exit.signal ?? exit.code})` : `ran for ${timeoutMs} ms`;
    throw new Error(
      `${path} ${state} without sending ${match}\nUnread: ${JSON.stringify(unread.slice(-5))}\n${output()}`,
    );
  }

  return {
    pid: child.pid as number,
    messages,
    exited,
    output,
    next,
    send: (message) => void child.send(message, () => {}),
    listen: (listener) => void child.on('message', listener),
    signal: (signal) => void child.kill(signal),
    stop: tracked(() => stop('SIGKILL')),
  };
}
