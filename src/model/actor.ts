import { z } from 'zod';
import { nameSchema } from './names.js';

/** Who acts: a user, an agent with the actor that started it, or the system. A string is a user's id. */
export type Actor =
  string | { kind: 'user'; id: string } | { kind: 'agent'; id: string; startedBy?: Actor } | { kind: 'system' };

export const actorSchema: z.ZodType<Actor> = z.lazy(() =>
  z.union(
    [
      nameSchema,
      z.strictObject({ kind: z.literal('user'), id: nameSchema }),
      z.strictObject({ kind: z.literal('agent'), id: nameSchema, startedBy: actorSchema.optional() }),
      z.strictObject({ kind: z.literal('system') }),
    ],
    { error: "unknown actor: give a user's id, { kind: 'user' | 'agent', id } or { kind: 'system' }" },
  ),
);

/** Equal for two spellings of one actor. */
export function actorKey(actor: Actor): string {
  if (typeof actor === 'string') return `user:${actor}`;
  return actor.kind === 'system' ? 'system' : `${actor.kind}:${actor.id}`;
}
