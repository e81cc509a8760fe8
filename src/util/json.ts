import { BatonError } from './errors.js';
import { formatPath, invalid } from './validate.js';

export const MAX_NESTING = 200;

interface Fault {
  problem: string;
  /** The way to the fault, innermost first, and the values on that way. */
  steps: (string | number)[];
  parents: object[];
}

const fault = (problem: string): Fault => ({ problem, steps: [], parents: [] });
const TOO_DEEP = `is nested deeper than ${MAX_NESTING} levels`;

// On the append path, so it allocates nothing unless it finds a fault. A cycle shows as endless depth.
function findFault(value: unknown, depth: number): Fault | undefined {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null) return undefined;
  if (typeof value === 'number') return Number.isFinite(value) ? undefined : fault(`JSON cannot hold ${value}`);
  if (value === undefined) return fault('JSON cannot hold undefined; use null');
  if (typeof value !== 'object') return fault(`JSON cannot hold a ${typeof value}`);
  if (depth > MAX_NESTING) return fault(TOO_DEEP);

  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const found = findFault(value[index], depth + 1);
      if (found) return within(found, value, index);
    }
    return undefined;
  }
  const object = value as Record<string, unknown>;
  if (typeof object.toJSON === 'function' || !isPlainData(object)) {
    return fault(`a ${object.constructor?.name} would not come back as it went in; convert it to plain JSON first`);
  }
  for (const key in object) {
    const found = object[key] === undefined ? undefined : findFault(object[key], depth + 1);
    if (found) return within(found, object, key);
  }
  return undefined;
}

function isPlainData(object: object): boolean {
  return object.constructor === Object || Object.prototype.toString.call(object) === '[object Object]';
}

function within(found: Fault, parent: object, step: string | number): Fault {
  found.steps.push(step);
  found.parents.push(parent);
  return found;
}

/** Refuses, by path, whatever would not survive JSON. A property that is `undefined` counts as absent. */
export function assertJson(value: unknown, name: string): void {
  const found = findFault(value, 0);
  if (!found) return;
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
