import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';

// The first line on the pipe is the process group. A second line calls the watch off. The pipe's end without one
// means that the parent is gone, however it died.
const WATCHDOG = `read -r group || exit 0
read -r _ && exit 0
kill -s KILL -- "-$group"
[ -z "$1" ] || { sleep 1; rm -rf -- "$1"; }`;

export interface GuardedOptions extends Pick<SpawnOptions, 'cwd' | 'env' | 'stdio' | 'serialization'> {
  /** A folder to remove if this process dies before the child. */
  scratch?: string;
}

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

/** A child process that cannot outlive this one. */
export interface Guarded {
  readonly child: ChildProcess;
  /** Never rejects: a program that could not be started has ended too, and `output` says why. */
  readonly exited: Promise<Exit>;
  /** The end of what it wrote to stdout and stderr. */
  output(): string;
  /** Sends `signal`, then SIGKILL after `graceMs`, and resolves once the process is gone. */
  stop(signal?: NodeJS.Signals, graceMs?: number): Promise<Exit>;
}

const KEPT_OUTPUT_CHARACTERS = 64 * 1024;

/** The child gets a process group of its own, so that Ctrl-C lets the parent finish its work before the child goes. */
export function spawnGuarded(command: string, args: string[], { scratch, ...options }: GuardedOptions = {}): Guarded {
  // On Windows, Node puts every child that is not detached in a job that ends with the parent.
  const posix = process.platform !== 'win32';
  const watchdog = posix ? startWatchdog(scratch) : undefined;
  const child = spawn(command, args, { stdio: ['ignore', 'pipe', 'pipe'], ...options, detached: posix });
  if (child.pid !== undefined) watchdog?.write(`${child.pid}\n`);

  let output = '';
  const keep = (text: string): void => {
    output = (output + text).slice(-KEPT_OUTPUT_CHARACTERS);
  };
  child.stdout?.setEncoding('utf8').on('data', keep);
  child.stderr?.setEncoding('utf8').on('data', keep);
  child.on('error', (error) => keep(error.message));

  const exited = new Promise<Exit>((resolve) => {
    child.once('close', (code, signal) => {
      watchdog?.end(child.pid === undefined ? '' : '\n');
      resolve({ code, signal });
    });
    // Its own children may hold its pipes open, so an exit does not wait long for them.
    child.once('exit', (code, signal) => setTimeout(resolve, 200, { code, signal }).unref());
  });

  async function stop(signal: NodeJS.Signals = 'SIGTERM', graceMs = 5_000): Promise<Exit> {
    child.kill(signal);
    if (posix) child.kill('SIGCONT');
    const timer = setTimeout(() => child.kill('SIGKILL'), graceMs);
    return exited.finally(() => clearTimeout(timer));
  }

  return { child, exited, output: () => output, stop };
}

function startWatchdog(scratch = ''): NodeJS.WritableStream {
  const watchdog = spawn('/bin/sh', ['-c', WATCHDOG, 'baton-watchdog', scratch], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
    env: { PATH: `${process.env.PATH}:/usr/bin:/bin` },
  });
  // Without a shell there is no watch, and `stop` still works.
  watchdog.on('error', () => undefined).unref();
  return watchdog.stdin.on('error', () => undefined);
}

/** Runs a program to its end and gives its output. A failure's message has the last lines of that. */
export async function run(
  command: string,
  args: string[],
  timeoutMs: number,
  options?: GuardedOptions,
): Promise<string> {
  const program = spawnGuarded(command, args, options);
  const timer = setTimeout(() => program.stop('SIGKILL'), timeoutMs);
  const { code, signal } = await program.exited;
  clearTimeout(timer);
  if (code === 0) return program.output();
  const how = signal === 'SIGKILL' ? `did not finish in ${timeoutMs / 1000} s` : 'failed';
  throw new Error(`${command} ${how}: ${lastLines(program.output())}`);
}

export function lastLines(output: string): string {
  return output.trim().split('\n').slice(-3).join(' ');
}
