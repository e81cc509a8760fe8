import { z } from 'zod';
import { nameSchema } from '../model/names.js';

/** What every write takes. */
export interface WriteOptions {
  /** For 24 hours, the same write with the same key takes effect once and gets its first answer. */
  idempotencyKey?: string;
}

/** The longest delay that a timer can hold. */
export const durationSchema: z.ZodNumber = z
  .number()
  .int()
  .nonnegative()
  .max(2 ** 31 - 1);
export const seqSchema: z.ZodNumber = z.number().int().nonnegative();
export const keySchema: z.ZodOptional<z.ZodString> = nameSchema.optional();
export const writeSchema: z.ZodType<WriteOptions> = z.strictObject({ idempotencyKey: keySchema });
export const signalSchema: z.ZodOptional<z.ZodType<AbortSignal>> = z.instanceof(AbortSignal).optional();

export function callable<Fn>(): z.ZodType<Fn> {
  return z.custom<Fn>((value) => typeof value === 'function', 'expected a function');
}

/** A delay that Redis keeps, of up to about 31 years, and a time that it waits for. Both fit the digits of an index entry. */
export const delaySchema: z.ZodNumber = z.number().nonnegative().max(1e12);
export const dueTimeSchema: z.ZodType<number, Date> = z
  .date()
  .max(new Date('2250-01-01'), 'must be before the year 2250')
  .transform((date) => Math.max(1, date.getTime()));
