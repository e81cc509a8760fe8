import { z } from 'zod';
import { checkEvents } from '../../model/batch.js';
import type { SessionEvent } from '../../model/events.js';
import { decodeFields } from '../../model/fields.js';
import { validateName } from '../../model/names.js';
import type { OwnEvent } from '../../model/own-events.js';
import { type TypedValues, VALUE_SCHEMAS } from '../../model/working-state.js';
import { copyJson, requireJsonWithin } from '../../util/json.js';
import { invalid, validate } from '../../util/validate.js';
import { readFields, readStoredFields } from './info.js';
import type { Log } from './log.js';

const MAX_VALUE_BYTES = 1024 * 1024;

export interface WithValues {
  /** Sets these named values in the same batch. `undefined` unsets one. */
  values?: Partial<TypedValues> & Record<string, unknown>;
}

export const valuesSchema = z
  .custom<WithValues['values']>(
    (values) => typeof values === 'object' && values !== null && !Array.isArray(values),
    'expected an object',
  )
  .optional();

/** The event that sets a value, or with `undefined` unsets it. Baton's own values have names that begin `baton.`. */
export function valueEvent(name: string, given: unknown): OwnEvent<'baton.value'> {
  const value = given === undefined ? undefined : copyJson(given, name);
  requireJsonWithin(value, MAX_VALUE_BYTES, JSON.stringify(name), 'Store it as an attachment.');
  return { type: 'baton.value', name, value };
}

/** Checks a user's value, and the shape of a typed one. */
export function checkValue(name: string, value: unknown): OwnEvent<'baton.value'> {
  if (validateName(name, 'name').startsWith('baton.'))
    throw invalid('name', 'names that begin with "baton." are reserved');
  const event = valueEvent(name, value);
  if (value !== undefined && Object.hasOwn(VALUE_SCHEMAS, name)) {
    validate(VALUE_SCHEMAS[name as keyof typeof VALUE_SCHEMAS], event.value, name);
  }
  return event;
}

/** Checks a batch, and adds the events that set `values`. With values, the batch may be empty. */
export function checkWithValues(events: unknown, values: object = {}): SessionEvent[] {
  const sets = Object.entries(values).map(([name, value]) => checkValue(name, value));
  const onlyValues = sets.length > 0 && Array.isArray(events) && events.length === 0;
  return [...(onlyValues ? [] : checkEvents(events)), ...sets];
}

/** Several values as of one instant. The record holds the current ones, so this replays nothing. */
export async function readValues(log: Log, names: string[]): Promise<unknown[]> {
  const fieldNames = names.map((name) => `value:${name}` as const);
  const fields = await readFields(log, fieldNames);
  return fieldNames.map((field) => fields[field]);
}

/** Every value whose name begins with `prefix`. */
export async function readAllValues(log: Log, prefix = ''): Promise<Map<string, unknown>> {
  const stored = await readStoredFields(log);
  const names = Object.keys(stored).filter((field): field is `value:${string}` => field.startsWith(`value:${prefix}`));
  const fields = decodeFields(stored, names);
  return new Map(names.map((field) => [field.slice('value:'.length), fields[field]]));
}
