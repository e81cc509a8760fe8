/** A JSON object whose fields nothing has checked. */
export type Fields = Record<string, unknown>;

export function isFields(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function fieldsOf(value: unknown): Fields {
  return isFields(value) ? value : {};
}

export function stringOf(value: unknown): string | undefined {
  return typeof value === 'string' ? value : undefined;
}

/** A positive number, or else 0. */
export function countOf(value: unknown): number {
  return typeof value === 'number' && Number.isFinite(value) && value > 0 ? value : 0;
}

/** The same fields without those that are `undefined`, so that a value equals its own JSON. */
export function defined<Value extends object>(value: Value): Value {
  return Object.fromEntries(Object.entries(value).filter(([, field]) => field !== undefined)) as Value;
}

/** Replaces every nested string, and copies only what changes. `replace` also gets the string's place. */
export function mapStrings<Value>(value: Value, replace: (text: string, key: string, parent: Fields) => string): Value {
  const visit = (item: unknown, key: string, parent: Fields): unknown => {
    if (typeof item === 'string') return replace(item, key, parent);
    if (typeof item !== 'object' || item === null) return item;
    const fields = item as Fields;
    let copy: Fields | undefined;
    for (const name of Object.keys(fields)) {
      const changed = visit(fields[name], name, fields);
      if (Object.is(changed, fields[name])) continue;
      copy ??= (Array.isArray(item) ? [...item] : { ...item }) as Fields;
      copy[name] = changed;
    }
    return copy ?? item;
  };
  return visit(value, '', {}) as Value;
}
