import { isFields } from './objects.js';

export type Path = (string | number)[];

/** A stored item marks its references with keys such as `$`, so a user's key that begins with `$` has gained another. */
export const unescapeKey = (key: string): string => (key.startsWith('$') ? key.slice(1) : key);

/** A fresh copy of a framework's item, from the `remainder` that an adapter stored and the event that shows it. */
export function rebuild(rest: unknown, shown: unknown): unknown {
  if (Array.isArray(rest)) return rest.map((item) => rebuild(item, shown));
  if (!isFields(rest)) return rest;
  const follow = (path: Path): unknown => path.reduce((at, step) => (at as Record<string, unknown>)?.[step], shown);
  if (Array.isArray(rest.$)) return follow(rest.$);
  if (Array.isArray(rest.$json)) return JSON.stringify(follow(rest.$json));
  if (typeof rest.$bytes === 'string') return new Uint8Array(Buffer.from(rest.$bytes, 'base64'));
  return Object.fromEntries(Object.entries(rest).map(([key, field]) => [unescapeKey(key), rebuild(field, shown)]));
}
