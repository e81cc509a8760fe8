import { readChecked } from '../../archive/check.js';
import { damaged } from '../../archive/segment-reader.js';
import { type Effect, setAll } from '../../model/effects.js';
import type { SessionRecord } from '../../model/events.js';
import type { StoredFields } from '../../model/fields.js';
import { isField, isNumberField } from '../../model/fields.js';
import type { Watermark } from '../../model/lines.js';
import { Replay } from '../../model/replay.js';
import { scratchSid } from '../../store/keys.js';
import type { RequestOf } from '../../store/transitions.js';
import type { BatonError } from '../../util/errors.js';
import { hasCode, messageOf } from '../../util/errors.js';
import type { Log } from './log.js';
import { parsePage } from './pages.js';

const PART_EFFECTS = 2_000;
const PART_CHARACTERS = 1024 * 1024;

/** Whatever is wrong with one log is damage to that session, and stops the restore of no other. */
function unusable({ runtime, ref }: Log, seq: number, cause: unknown): BatonError {
  return damaged(
    runtime.archive.storage,
    `(session ${JSON.stringify(ref.id)})`,
    seq,
    `cannot be replayed (${messageOf(cause)})`,
  );
}

/** Puts a record into Redis in parts. Resolves whether it took the place of what was expected. See lua/install.lua. */
export async function install(
  log: Log,
  effects: Iterable<Effect[]> | AsyncIterable<Effect[]>,
  { row, replaces, unknown }: Pick<RequestOf<'install'>, 'row' | 'replaces' | 'unknown'>,
): Promise<boolean> {
  const { runtime, ref } = log;
  const sids = [scratchSid()];
  let part = 0;
  let pending: Effect[] = [];
  let characters = 0;
  const send = async (last: boolean): Promise<boolean> => {
    const { installed = false } = await runtime.store
      .run(
        'install',
        ref,
        { part: part++, effects: pending, last, row, replaces, unknown: last ? unknown : undefined },
        { sids },
      )
      .catch((error: unknown) => {
        throw hasCode(error, 'UNAVAILABLE') && error.reason === 'script_failed' ? unusable(log, 1, error) : error;
      });
    [pending, characters] = [[], 0];
    return installed;
  };
  for await (const some of effects) {
    for (const effect of some) {
      if (pending.length >= PART_EFFECTS || characters >= PART_CHARACTERS) await send(false);
      pending.push(effect);
      characters += String(effect[2]).length;
    }
  }
  return send(true);
}

/** Puts a cold session's record back as it was, with the fields that only a newer Baton knows. */
export function installSnapshot(log: Log, snapshot: StoredFields, row: string): Promise<boolean> {
  const effects: Effect[] = [];
  const unknown: string[] = [];
  for (const [name, value = ''] of Object.entries(snapshot)) {
    if (isField(name)) effects.push(['set', name, isNumberField(name) ? Number(value) : value]);
    else unknown.push(name, value);
  }
  return install(log, [effects], { row, unknown });
}

/** The effects that make a session's record from its files alone, which are checked on the way. */
export async function* replayed(
  log: Log,
  incarnation: string,
  watermark: Watermark,
  visit?: (record: SessionRecord) => void,
): AsyncGenerator<Effect[]> {
  const replay = new Replay();
  const effectsOf = (record: SessionRecord): Effect[] => {
    try {
      return replay.effectsOf(record);
    } catch (error) {
      throw unusable(log, record.seq, error);
    }
  };
  let last: SessionRecord | undefined;
  for await (const page of readChecked(log.runtime.archive.folder(log.ref, incarnation), watermark)) {
    const records = parsePage(log, page);
    if (visit) records.forEach(visit);
    yield records.flatMap(effectsOf);
    last = records.at(-1);
  }
  if (last) yield [...replay.finish(last), ...setAll({ incarnation, chain: watermark.chain })];
}
