import { BatonError, tooLarge } from './errors.js';
import { isFields } from './objects.js';
import { formatPath, invalid } from './validate.js';

export const MAX_NESTING = 200;

const TOO_DEEP = `is nested deeper than ${MAX_NESTING} levels`;

class Fault {
  /** The way to the fault, innermost first, and the values on that way. */
  readonly steps: (string | number)[] = [];
  readonly parents: object[] = [];
  readonly problem: string;

  constructor(problem: string) {
    this.problem = problem;
  }

  within(parent: object, step: string | number): this {
    this.steps.push(step);
    this.parents.push(parent);
    return this;
  }
}

// A cycle shows as endless depth.
function copyOrFault(value: unknown, depth: number): unknown {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return value;
  if (typeof value === 'number') return Number.isFinite(value) ? value : new Fault(`JSON cannot hold ${value}`);
  if (value === undefined) return new Fault('JSON cannot hold undefined; use null');
  if (typeof value !== 'object') return new Fault(`JSON cannot hold a ${typeof value}`);
  if (depth > MAX_NESTING) return new Fault(TOO_DEEP);

  if (Array.isArray(value)) {
    const items: unknown[] = [];
    for (let index = 0; index < value.length; index++) {
      const item = copyOrFault(value[index], depth + 1);
      if (item instanceof Fault) return item.within(value, index);
      items.push(item);
    }
    return items;
  }
  if (typeof (value as Record<string, unknown>).toJSON === 'function' || !isPlainData(value)) {
    return new Fault(`a ${value.constructor?.name} would not come back as it went in; convert it to plain JSON first`);
  }
  // A spread reads each own property once, and keeps one that is named `__proto__`.
  const copy: Record<string, unknown> = { ...value };
  for (const key in copy) {
    if (copy[key] === undefined) continue;
    const item = copyOrFault(copy[key], depth + 1);
    if (item instanceof Fault) return item.within(value, key);
    copy[key] = item;
  }
  return copy;
}

function isPlainData(object: object): boolean {
  return object.constructor === Object || Object.prototype.toString.call(object) === '[object Object]';
}

/**
 * Copies a value as JSON will store it, and refuses by path whatever would not survive that. Check and store the copy:
 * no getter and no later change can reach it. A property that is `undefined` counts as absent.
 */
export function copyJson<Value>(value: Value, name: string): Value {
  const found = copyOrFault(value, 0);
  if (!(found instanceof Fault)) return found as Value;
  const steps = found.steps.reverse();
  if (found.problem !== TOO_DEEP) throw invalid(name + formatPath(steps), found.problem);

  const parents = found.parents.reverse();
  const cycle = parents.findIndex((parent, index) => parents.indexOf(parent) < index);
  if (cycle >= 0) throw invalid(name + formatPath(steps.slice(0, cycle)), 'JSON cannot hold a cycle');
  throw new BatonError('TOO_LARGE', `${name} ${TOO_DEEP}. Flatten it.`, {
    path: name,
    dimension: 'nesting',
    limit: MAX_NESTING,
  });
}

/** At most the size in bytes of a value's JSON. It copies no text, so a huge value can be refused before it is serialised. */
export function leastJsonBytes(value: unknown): number {
  if (typeof value === 'string') return value.length;
  if (typeof value !== 'object' || value === null) return value === undefined ? 0 : 1;
  let bytes = 2;
  if (Array.isArray(value)) for (const item of value) bytes += leastJsonBytes(item);
  else {
    for (const key in value) {
      const inner = leastJsonBytes((value as Record<string, unknown>)[key]);
      if (inner > 0) bytes += key.length + inner;
    }
  }
  return bytes;
}

/** Refuses a value whose JSON has more than `limit` bytes. */
export function requireJsonWithin(value: unknown, limit: number, what: string, remedy: string): void {
  const least = leastJsonBytes(value);
  const bytes = least > limit ? least : Buffer.byteLength(JSON.stringify(value) ?? '');
  if (bytes > limit) throw tooLarge(`The size of ${what} in bytes`, bytes, limit, remedy);
}

/** JSON with every object's keys sorted, so that equal values have equal text. */
export function sortedJson(value: unknown): string {
  return JSON.stringify(value, (_, item: unknown) =>
    isFields(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item,
  );
}
