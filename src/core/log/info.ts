import type { SessionInfo } from '../../model/info.js';
import { type Fields, INFO_FIELDS, infoOf } from '../../model/record.js';
import { notFound } from '../../store/refusals.js';
import type { Inspected } from '../../store/store.js';
import { snapshotOf, thaw } from './cold.js';
import type { Log } from './log.js';

/** Fields of a session's record, and when they were read by Redis's clock. */
export interface Reading {
  fields: Fields;
  now: number;
  cold: boolean;
}

/** Completes what Redis gave: a cold session's fields are in the archive. Undefined when there is no session. */
export async function resolveReading(
  log: Log,
  { now, fields, row }: Inspected,
  names: readonly string[],
): Promise<Reading | undefined> {
  if (row === undefined) return fields && !fields.draftUntil ? { fields, now, cold: false } : undefined;
  const snapshot = await snapshotOf(log, row);
  if (snapshot) return { fields: snapshot, now, cold: true };
  await thaw(log);
  return tryReadFields(log, names);
}

export async function tryReadFields(log: Log, names: readonly string[]): Promise<Reading | undefined> {
  const [inspected] = await log.runtime.store.inspect([log.ref], names.length > 0 ? ['draftUntil', ...names] : names);
  return resolveReading(log, inspected as Inspected, names);
}

/** The named fields at one instant, or all when none is named. */
export async function readFields(log: Log, names: readonly string[]): Promise<Fields> {
  const reading = await tryReadFields(log, names);
  if (!reading) throw notFound(log.ref.id);
  return reading.fields;
}

export async function readInfo(log: Log): Promise<SessionInfo> {
  const reading = await tryReadFields(log, INFO_FIELDS);
  if (!reading) throw notFound(log.ref.id);
  return infoOf(reading.fields, reading.now, reading.cold);
}
