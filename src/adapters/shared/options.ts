import { z } from 'zod';

export const callable = z.custom((value) => typeof value === 'function', 'expected a function');

/** The options that every `turnHandler` takes. */
export const toolOptionsShape = {
  repeatableTools: z.array(z.string()).default([]),
  approvalTimeoutMs: z.int().positive().optional(),
};
