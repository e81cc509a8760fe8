import { spawn } from 'node:child_process';
import { dirname } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { BatonError, messageOf } from '../../../util/errors.js';

export interface GitSettings {
  cwd: string;
  timeoutMs: number;
  signal?: AbortSignal;
  /** Settings as `name=value`, over those of the user. */
  config?: string[];
  env?: Record<string, string>;
}

export interface GitResult {
  code: number;
  stdout: string;
}

const CONFIG = [
  'gc.auto=0',
  'maintenance.auto=false',
  'core.fsmonitor=false',
  'core.safecrlf=false',
  'core.filesRefLockTimeout=2000',
  'core.packedRefsTimeout=5000',
  'submodule.recurse=false',
];

const ENV = {
  LC_ALL: 'C',
  GIT_TERMINAL_PROMPT: '0',
  GCM_INTERACTIVE: 'never',
  SSH_ASKPASS_REQUIRE: 'never',
  GIT_OPTIONAL_LOCKS: '0',
  // Inherited, say from a hook, these would point git at another repository.
  GIT_DIR: undefined,
  GIT_COMMON_DIR: undefined,
  GIT_WORK_TREE: undefined,
  GIT_INDEX_FILE: undefined,
  GIT_OBJECT_DIRECTORY: undefined,
};

/** What git says when another process holds a lock, or is halfway through adding or removing a worktree. */
const CONTENTION = /\.lock': |failed to read .*commondir|bad object (worktrees|refs)\/|Invalid path .*worktrees/;
const CONTENTION_RETRIES = 7;
const MAX_STDERR_LENGTH = 4_000;

/** Blanks the two places where a URL carries a secret: before the host, and in the query. */
export function withoutCredentials(text: string): string {
  return text.replace(/(:\/\/)\S*@/g, '$1').replace(/(:\/\/[^\s?]*)\?[^\s']*/g, '$1');
}

export function workspaceFailed(operation: string, problem: string, cause?: unknown): BatonError {
  return new BatonError('WORKSPACE_FAILED', withoutCredentials(problem), { operation, cause });
}

/** Runs git in one folder: without a shell, without prompts, and again when it meets another process's lock. */
export class Git {
  readonly #settings: GitSettings;

  constructor(settings: GitSettings) {
    this.#settings = settings;
  }

  with({ env, ...settings }: Partial<GitSettings>): Git {
    return new Git({ ...this.#settings, ...settings, env: { ...this.#settings.env, ...env } });
  }

  /** Git in a worktree. Should its `.git` go missing, git must not find a repository further up. */
  in(worktree: string): Git {
    return this.with({ cwd: worktree, env: { GIT_CEILING_DIRECTORIES: dirname(worktree) } });
  }

  /** The output, without its last line break. */
  async run(args: string[], input?: string): Promise<string> {
    return (await this.exit(args, [0], input)).stdout;
  }

  /** For commands that answer no with exit code 1. */
  async ask(args: string[]): Promise<string | undefined> {
    const { code, stdout } = await this.exit(args, [0, 1]);
    return code === 0 ? stdout : undefined;
  }

  resolve(revision: string): Promise<string | undefined> {
    return this.ask(['rev-parse', '--quiet', '--verify', `${revision}^{commit}`]);
  }

  async contains(commit: string, ancestor: string): Promise<boolean> {
    return (await this.ask(['merge-base', '--is-ancestor', ancestor, commit])) !== undefined;
  }

  commit(tree: string, parents: (string | undefined)[], message: string): Promise<string> {
    const flags = [...new Set(parents)].flatMap((parent) => (parent ? ['-p', parent] : []));
    return this.run(['commit-tree', ...flags, tree], `${message}\n`);
  }

  async exit(args: string[], expected: number[], input?: string): Promise<GitResult> {
    const operation = `git ${args[0]}`;
    for (let attempt = 0; ; attempt++) {
      const { code, stdout, stderr } = await this.#spawn(operation, args, input);
      if (expected.includes(code)) return { code, stdout: stdout.replace(/\n$/, '') };
      if (attempt === CONTENTION_RETRIES || !CONTENTION.test(stderr)) {
        const said = withoutCredentials(stderr).trim().slice(-MAX_STDERR_LENGTH) || `exit code ${code}`;
        throw workspaceFailed(operation, `${operation} failed in ${this.#settings.cwd}: ${said}`, new Error(said));
      }
      await sleep(20 * 2 ** attempt * (0.5 + Math.random()));
    }
  }

  #spawn(operation: string, args: string[], input?: string): Promise<GitResult & { stderr: string }> {
    const { cwd, signal, timeoutMs, config = [], env } = this.#settings;
    const stopped = (reason: unknown): BatonError =>
      reason instanceof BatonError
        ? reason
        : workspaceFailed(operation, `${operation} was stopped: ${messageOf(reason)}`, reason);
    if (signal?.aborted) return Promise.reject(stopped(signal.reason));

    return new Promise((resolve, reject) => {
      // In a session of its own, ssh has no terminal to prompt on, and one signal reaches all that git started.
      const detached = process.platform !== 'win32';
      const flags = [...CONFIG, ...config].flatMap((setting) => ['-c', setting]);
      const child = spawn('git', [...flags, ...args], { cwd, detached, env: { ...process.env, ...ENV, ...env } });
      const stdout: Buffer[] = [];
      const stderr: Buffer[] = [];
      let failure: BatonError | undefined;

      const stop = (reason: unknown): void => {
        failure ??= stopped(reason);
        try {
          if (child.pid) process.kill(detached ? -child.pid : child.pid);
        } catch {
          // It has just exited.
        }
      };
      const onAbort = (): void => stop(signal?.reason);
      const timer = setTimeout(() => stop(new Error(`it took more than ${timeoutMs} ms`)), timeoutMs);
      signal?.addEventListener('abort', onAbort);

      child.on('error', (error) => {
        // Node's own error lists the arguments, and a remote's URL may be among them.
        const problem = `Cannot run git in ${cwd} (${error.message}). Check that both exist.`;
        failure ??= workspaceFailed(operation, problem, new Error(error.message));
      });
      child.on('close', (code) => {
        clearTimeout(timer);
        signal?.removeEventListener('abort', onAbort);
        if (failure) return reject(failure);
        resolve({ code: code ?? -1, stdout: String(Buffer.concat(stdout)), stderr: String(Buffer.concat(stderr)) });
      });
      child.stdout?.on('data', (chunk: Buffer) => stdout.push(chunk));
      child.stderr?.on('data', (chunk: Buffer) => stderr.push(chunk));
      child.stdin?.on('error', () => undefined).end(input);
    });
  }
}
