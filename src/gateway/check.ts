import { z } from 'zod';
import { BatonError } from '../index.js';

const missing: z.core.$ZodErrorMap = ({ input }) => (input === undefined ? 'is required' : undefined);

/** Checks a value at the edge. `name` is what its sender calls it. */
export function check<Schema extends z.ZodType>(schema: Schema, value: unknown, name: string): z.output<Schema> {
  const result = schema.safeParse(value, { error: missing });
  if (result.success) return result.data;
  const issue = result.error.issues[0];
  const path = issue?.path.length ? z.core.toDotPath([name, ...issue.path]) : name;
  throw invalid(path, issue?.message ?? 'invalid');
}

export function invalid(path: string, problem: string): BatonError {
  return new BatonError('INVALID_INPUT', `${path}: ${problem}`, { path });
}
