// How the library's values read in a table.
import type { Actor } from '../index.js';

export function describeActor(actor: Actor): string {
  if (typeof actor === 'string') return actor;
  return actor.kind === 'system' ? 'system' : `${actor.kind} ${actor.id}`;
}

/** To the second, in UTC. */
export function describeTime(iso: string): string {
  return iso.replace(/\.\d+Z$/, 'Z');
}

export function describeValue(value: unknown): string {
  return typeof value === 'string' ? value : (JSON.stringify(value) ?? '');
}
