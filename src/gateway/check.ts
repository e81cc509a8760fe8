import { z } from 'zod';
import { BatonError } from '../index.js';

/** Checks a value at the edge. `name` is what its sender calls it. */
export function check<Schema extends z.ZodType>(schema: Schema, value: unknown, name: string): z.output<Schema> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const issue = result.error.issues[0];
  throw invalid(z.core.toDotPath([name, ...(issue?.path ?? [])]), issue?.message ?? 'invalid');
}

export function invalid(path: string, problem: string): BatonError {
  return new BatonError('INVALID_INPUT', `${path}: ${problem}`, { path });
}
