import { z } from 'zod';
import { nameSchema } from './names.js';

/** What a sub-session hands over. */
export type Deliverable =
  | { kind: 'file'; path: string; sha256: string; size: number }
  | { kind: 'session_summary'; session: string }
  | { kind: 'message'; session: string; seq: number }
  | { kind: 'attachment'; sha256: string; name?: string };

/** How a sub-session ended. It is sealed once, and never changes. */
export interface Report {
  outcome: 'succeeded' | 'partial' | 'failed';
  /** Up to 4,000 characters. */
  narrative: string;
  decisions: string[];
  deliverables: Deliverable[];
}

const sha256 = z.string().regex(/^[0-9a-f]{64}$/, 'expected a SHA-256 in 64 lower-case hex digits');
const relativePath = z
  .string()
  .min(1)
  .refine(
    (path) => !/^([/\\]|[A-Za-z]:)|\0/.test(path) && !path.split(/[/\\]/).includes('..'),
    'must be a relative path that stays inside the workspace',
  );

export const reportSchema = z.strictObject({
  outcome: z.enum(['succeeded', 'partial', 'failed']).default('succeeded'),
  narrative: z.string().max(4_000).default(''),
  decisions: z.array(z.string().max(4_000)).max(100).default([]),
  deliverables: z
    .array(
      z.discriminatedUnion('kind', [
        z.strictObject({ kind: z.literal('file'), path: relativePath.max(4_096), sha256, size: z.int().nonnegative() }),
        z.strictObject({ kind: z.literal('session_summary'), session: nameSchema }),
        z.strictObject({ kind: z.literal('message'), session: nameSchema, seq: z.int().positive() }),
        z.strictObject({ kind: z.literal('attachment'), sha256, name: nameSchema.optional() }),
      ]),
    )
    .max(1_000)
    .default([]),
});
