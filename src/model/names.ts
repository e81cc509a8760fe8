import { z } from 'zod';
import { tooLarge } from './errors.js';
import { validate } from './validate.js';

export const MAX_NAME_BYTES = 512;

/** Ids, tenants, projects, hosts, pools and keys: any non-empty, well-formed text. */
export const nameSchema: z.ZodString = z
  .string()
  .min(1, 'must not be empty')
  .refine((name) => name.isWellFormed(), 'must not contain half a character (a lone surrogate)')
  .refine((name) => {
    const bytes = Buffer.byteLength(name);
    // Thrown past zod, because a limit has its own error code.
    if (bytes > MAX_NAME_BYTES) throw tooLarge('The size of a name in bytes', bytes, MAX_NAME_BYTES, 'Shorten it.');
    return true;
  });

export function validateName(name: unknown, what: string): string {
  return validate(nameSchema, name, what);
}

/** The first `length` characters of `text`, never half of one. */
export function truncate(text: string, length: number): string {
  return Array.from(text.slice(0, 2 * length))
    .slice(0, length)
    .join('');
}
