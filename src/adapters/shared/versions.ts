import { BatonError } from '../../util/errors.js';

/** Refuses a version of a framework that lacks one of these functions, which are no part of its public API. */
export function requireFunctions(framework: string, tested: string, functions: Record<string, unknown>): void {
  const missing = Object.keys(functions).filter((name) => typeof functions[name] !== 'function');
  if (missing.length === 0) return;
  const problem = `turnHandler cannot use this version of ${framework}, which has no ${missing.join(' or ')}.`;
  throw new BatonError('INVALID_INPUT', `${problem} Install ${framework}@${tested}.`);
}
