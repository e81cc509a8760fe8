import { randomUUID } from 'node:crypto';
import { readChecked } from '../../archive/check.js';
import { type Effect, setAll } from '../../model/effects.js';
import type { SessionRecord } from '../../model/events.js';
import type { Watermark } from '../../model/lines.js';
import { Replay } from '../../model/replay.js';
import type { Log } from './log.js';
import { parsePage } from './pages.js';

const PART_EFFECTS = 2_000;
const PART_CHARACTERS = 1024 * 1024;

/** Puts a record into Redis in parts. It takes the place of `row`, or of nothing. See lua/install.lua. */
export async function install(
  { runtime, ref }: Log,
  effects: Iterable<Effect[]> | AsyncIterable<Effect[]>,
  row?: string,
): Promise<void> {
  const sids = [`scratch/${randomUUID()}`];
  let part = 0;
  let pending: Effect[] = [];
  let characters = 0;
  const send = async (last: boolean): Promise<void> => {
    await runtime.store.run('install', ref, { part: part++, effects: pending, last, row }, { sids });
    [pending, characters] = [[], 0];
  };
  for await (const some of effects) {
    for (const effect of some) {
      if (pending.length >= PART_EFFECTS || characters >= PART_CHARACTERS) await send(false);
      pending.push(effect);
      characters += String(effect[2]).length;
    }
  }
  await send(true);
}

/** The effects that make a session's record from its files alone, which are checked on the way. */
export async function* replayed(
  log: Log,
  incarnation: string,
  watermark: Watermark,
  visit?: (record: SessionRecord) => void,
): AsyncGenerator<Effect[]> {
  const replay = new Replay();
  let last: SessionRecord | undefined;
  for await (const page of readChecked(log.runtime.archive.folder(log.ref, incarnation), watermark)) {
    const records = parsePage(log, page);
    if (visit) records.forEach(visit);
    yield records.flatMap((record) => replay.effectsOf(record));
    last = records.at(-1);
  }
  if (last) yield [...replay.finish(last), ...setAll({ incarnation, chain: watermark.chain })];
}
