import { expect } from 'vitest';
import { baton } from '../cli/support.js';

/** Runs the command line, which must succeed, and gives its results. */
export async function command(env: NodeJS.ProcessEnv, ...args: string[]): Promise<string> {
  const { code, stdout, stderr } = await baton(args, { env });
  expect(code, stderr).toBe(0);
  return stdout;
}
