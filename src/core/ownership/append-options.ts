import { z } from 'zod';
import type { WithValues } from '../log/values.js';
import { valuesSchema } from '../log/values.js';
import type { WriteOptions } from '../options.js';
import { keySchema, seqSchema } from '../options.js';
/** For `lease.append`. */
export interface LeaseAppendOptions extends WriteOptions, WithValues {
  /** Acknowledges all input up to this seq, in the same batch. */
  ack?: number;
  /** Append only if the session ends at this seq. Input from others moves the end too. */
  expectedSeq?: number;
}

export const leaseAppendSchema = z.strictObject({
  ack: seqSchema.optional(),
  expectedSeq: seqSchema.optional(),
  values: valuesSchema,
  idempotencyKey: keySchema,
});
