export type Fields = Record<string, unknown>;

export function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The value's fields, or none. */
export function fieldsOf(value: unknown): Fields {
  return isFields(value) ? value : {};
}

export function stringOf(value: unknown): string | undefined {
  return typeof value === 'string' ? value : undefined;
}

export function countOf(value: unknown): number {
  return typeof value === 'number' && Number.isFinite(value) && value > 0 ? value : 0;
}

// An adapter marks its references with keys such as `$`, so a user's key that begins with `$` gains another.
export const escapeKey = (key: string): string => (key.startsWith('$') ? `$${key}` : key);
export const unescapeKey = (key: string): string => (key.startsWith('$') ? key.slice(1) : key);
