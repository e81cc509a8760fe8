import { copyJson } from '../../../util/json.js';
import { type Fields, fieldsOf, isFields } from '../../../util/objects.js';

/** What a step did to the run's context. A step that is replayed does not run, so this is applied in its place. */
export interface ContextChange {
  set: Fields;
  unset: string[];
}

/** The JSON of each field that has any. A client or a function in the context is made anew for each run. */
function snapshot(context: unknown): Map<string, string> {
  const texts = new Map<string, string>();
  for (const [name, value] of Object.entries(fieldsOf(context))) {
    try {
      if (isPlain(value)) texts.set(name, JSON.stringify(copyJson(value, name)));
    } catch {}
  }
  return texts;
}

function isPlain(value: unknown): boolean {
  return !isFields(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

/** Gives a function that says what has changed since, if anything. */
export function watchContext(context: unknown): () => ContextChange | undefined {
  const before = snapshot(context);
  return () => {
    const set = [...snapshot(context)].filter(([name, text]) => before.get(name) !== text);
    const unset = [...before.keys()].filter((name) => fieldsOf(context)[name] === undefined);
    if (set.length + unset.length === 0) return undefined;
    return { set: Object.fromEntries(set.map(([name, text]) => [name, JSON.parse(text)])), unset };
  };
}

export function applyChange(context: unknown, change: unknown): void {
  if (!isFields(context) || !isFields(change)) return;
  const { set, unset } = change as unknown as ContextChange;
  Object.assign(context, set);
  for (const name of unset) delete context[name];
}
