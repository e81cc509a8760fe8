import { spawn } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('../../', import.meta.url));

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'];

export function readJson(...path) {
  return JSON.parse(readFileSync(join(root, ...path), 'utf8'));
}

/** The script behind a dependency's command. */
export function tool(name, command = name) {
  const { bin } = readJson('node_modules', name, 'package.json');
  return join(root, 'node_modules', name, typeof bin === 'string' ? bin : bin[command]);
}

/** Runs a command and gives its exit code. If this script is told to stop, it lets the command finish, then exits. */
export async function run(command, args, options = {}) {
  const child = spawn(command, args, { cwd: root, stdio: 'inherit', ...options });
  let stopped = false;
  const forward = (signal) => {
    // Ctrl-C has reached the child from the terminal already, and a second one would cut its clean-up short.
    const fromTerminal = signal === 'SIGINT' && (process.stdin.isTTY || process.stderr.isTTY);
    if (!stopped && !fromTerminal) child.kill(signal);
    stopped = true;
  };
  for (const signal of SIGNALS) process.on(signal, forward);
  const code = await new Promise((resolve) => {
    child.on('exit', (status, signal) => resolve(status ?? 128 + constants.signals[signal]));
    child.on('error', (error) => {
      console.error(error.message);
      resolve(127);
    });
  });
  for (const signal of SIGNALS) process.off(signal, forward);
  if (stopped) process.exit(code || 130);
  return code;
}

export const node = (args, options) => run(process.execPath, args, options);
