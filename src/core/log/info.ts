import { INFO_FIELDS, infoOf } from '../../model/describe.js';
import type { Field, SessionFields, StoredFields, ValueOf } from '../../model/fields.js';
import { decodeFields } from '../../model/fields.js';
import type { SessionInfo } from '../../model/info.js';
import { notFound } from '../../store/refusals.js';
import type { Inspected } from '../../store/store.js';
import { snapshotOf, thaw } from './cold.js';
import type { Log } from './log.js';
import { noteSeen } from './seen.js';
/** Fields of a session's record, and when they were read by Redis's clock. */
export interface Reading<Read> {
  fields: Read;
  now: number;
  cold: boolean;
}

/** Completes what Redis gave: a cold session's fields are in the archive. Undefined when there is no session. */
async function complete(
  log: Log,
  { now, fields, row, treeEntry }: Inspected,
  names: readonly Field[],
): Promise<Reading<StoredFields> | undefined> {
  const beside = treeEntry && { treeEntry };
  if (row === undefined)
    return fields && !fields.draftUntil ? { fields: Object.assign(fields, beside), now, cold: false } : undefined;
  const snapshot = await snapshotOf(log, row);
  if (snapshot) return { fields: { ...snapshot, ...beside }, now, cold: true };
  await thaw(log);
  return complete(log, await inspect(log, names), names);
}

async function inspect({ runtime, ref }: Log, names: readonly Field[]): Promise<Inspected> {
  const [inspected] = await runtime.store.inspectStored([ref], names.length > 0 ? ['draftUntil', ...names] : names);
  return inspected as Inspected;
}

export async function resolveReading<Names extends Field>(
  log: Log,
  inspected: Inspected,
  names: readonly Names[],
): Promise<Reading<SessionFields<Names>> | undefined> {
  const reading = await complete(log, inspected, names);
  return reading && { ...reading, fields: decodeFields(reading.fields, names) };
}

export async function tryReadFields<Names extends Field>(
  log: Log,
  names: readonly Names[],
): Promise<Reading<SessionFields<Names>> | undefined> {
  return resolveReading(log, await inspect(log, names), names);
}

/** The named fields at one instant. */
export async function readFields<Names extends Field>(
  log: Log,
  names: readonly Names[],
): Promise<SessionFields<Names>> {
  const reading = await tryReadFields(log, names);
  if (!reading) throw notFound(log.ref.id);
  return reading.fields;
}

export async function readField<Name extends Field>(log: Log, name: Name): Promise<ValueOf<Name>> {
  return (await readFields(log, [name]))[name];
}

/** The whole record, as Redis holds it. */
export async function readStoredFields(log: Log): Promise<StoredFields> {
  const reading = await complete(log, await inspect(log, []), []);
  if (!reading) throw notFound(log.ref.id);
  return reading.fields;
}

export async function readInfo(log: Log): Promise<SessionInfo> {
  const reading = await tryReadFields(log, INFO_FIELDS);
  if (!reading) throw notFound(log.ref.id);
  noteSeen(log, reading.fields.lastSeq, reading.fields.updatedAt, Infinity);
  return infoOf(reading.fields, reading.now, reading.cold);
}
