import type { z } from 'zod';
import { validate } from '../util/validate.js';

const missing: z.core.$ZodErrorMap = ({ input }) => (input === undefined ? 'is required' : undefined);

/** `validate`, in the words of HTTP: a value that is absent "is required". */
export function check<Schema extends z.ZodType>(schema: Schema, value: unknown, name: string): z.output<Schema> {
  return validate(schema, value, name, undefined, { error: missing });
}
