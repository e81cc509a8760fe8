import { CommanderError } from 'commander';
import { BatonError, messageOf } from '../model/errors.js';
import { toJson, warn } from './output.js';

/** Wrong usage: the command exits 2. */
export function usage(message: string): BatonError {
  return new BatonError('INVALID_INPUT', message, { reason: 'usage' });
}

/** An option that the library has refused was a flag here, and is named as one. */
function asUsage(error: unknown): unknown {
  if (error instanceof CommanderError) {
    const problem = error.message.replace(/^error: /, '').replace('\n', ' ');
    return usage(`${problem}\nRun it with --help to see its usage.`);
  }
  const option =
    error instanceof BatonError && error.code === 'INVALID_INPUT' && /^options\.(\w+)\S*: /.exec(error.message);
  if (!option) return error;
  const flag = option[1]?.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
  return usage(`--${flag}: ${option.input.slice(option[0].length)}`);
}

/** Prints a failure on stderr, and gives the exit code. */
export function report(thrown: unknown, json: boolean): number {
  if (thrown instanceof CommanderError && /^commander\.(help|version)/.test(thrown.code)) return thrown.exitCode && 2;
  const error = asUsage(thrown);
  const known = error instanceof BatonError;
  const { name: _, ...facts } = known ? error : { name: '', code: 'FAILED' };
  if (json) warn(toJson({ error: { ...facts, message: messageOf(error) } }));
  else if (error instanceof TypeError || error instanceof RangeError) warn(`baton: ${error.stack}`);
  else warn(`baton: ${messageOf(error)}${known && error.reason !== 'usage' ? ` (${error.code})` : ''}`);
  return known && error.reason === 'usage' ? 2 : 1;
}
