import { createHash } from 'node:crypto';
import type { Format } from './format.js';
import type { Turn } from './turns.js';
import type { Repair } from './types.js';

export const withPlainCharacters = (text: string): string => text.replace(/[^\w-]/g, '_');

/** An id of 40 characters at most, which every provider accepts. Its hash keeps different ids apart. */
export function plainId(id: string): string {
  return `${withPlainCharacters(id.slice(0, 31))}_${createHash('sha256').update(id).digest('hex').slice(0, 8)}`;
}

/** A new id depends only on what came before it, so a growing conversation keeps its prefix for the prompt cache. */
export function renameCalls(
  turns: Turn[],
  { fitId = (id) => id }: Pick<Format<unknown>, 'fitId'>,
  uniqueIn: Format<unknown>['uniqueIn'] | undefined,
): Repair[] {
  const repairs: Repair[] = [];
  const uses = new Map<string, number>();
  for (const turn of turns) {
    if (uniqueIn === 'message') uses.clear();
    for (const call of turn.calls.values()) {
      const { id, seq } = call;
      call.id = fitId(id);
      while (uses.has(call.id)) {
        const count = (uses.get(id) ?? 1) + 1;
        uses.set(id, count);
        call.id = fitId(`${id}_${count}`);
      }
      if (uniqueIn) uses.set(call.id, 1);
      if (call.id !== id) repairs.push({ kind: 'call_renamed', seq, id });
    }
  }
  return repairs;
}
