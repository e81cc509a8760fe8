import { fieldsOf, isFields } from '../../util/objects.js';
import type { Path } from '../../util/rebuild.js';
import { escapeKey } from './keys.js';

export { rebuild } from '../../util/rebuild.js';

/** The string at a path, or the JSON text of the object there. */
type Pointer = { $: Path } | { $json: Path };

/** A shorter string costs less than a pointer to it. Words are shared anyway, so that a search finds them once. */
const MIN_SHARED_LENGTH = 40;
const WORDS = ['content', 'text'];

function collect(value: unknown, path: Path, pointers: Map<string, Pointer>): void {
  if (typeof value === 'string') {
    if (value.length >= (WORDS.includes(path.at(-1) as string) ? 1 : MIN_SHARED_LENGTH))
      pointers.set(value, { $: path });
  } else if (Array.isArray(value)) for (const [at, item] of value.entries()) collect(item, [...path, at], pointers);
  else if (isFields(value) && !(value instanceof Uint8Array)) {
    // Frameworks keep a call's input as JSON text.
    if (path.at(-1) === 'input') pointers.set(JSON.stringify(value), { $json: path });
    for (const [key, item] of Object.entries(value)) collect(item, [...path, key], pointers);
  }
}

/** A framework's item as JSON, with a pointer in place of each string that `shown` holds already. */
export function remainder(item: unknown, shown: unknown): unknown {
  const pointers = new Map<string, Pointer>();
  collect(shown, [], pointers);
  const strip = (value: unknown): unknown => {
    if (typeof value === 'string') return pointers.get(value) ?? value;
    if (value instanceof Uint8Array) return { $bytes: Buffer.from(value).toString('base64') };
    if (Array.isArray(value)) return value.map(strip);
    // What JSON cannot hold is left for the append to refuse by name.
    if (Object.prototype.toString.call(value) !== '[object Object]') return value;
    return Object.fromEntries(Object.entries(fieldsOf(value)).map(([key, field]) => [escapeKey(key), strip(field)]));
  };
  return strip(item);
}
