import { readPages } from '../../core/log/cursor.js';
import type { Log } from '../../core/log/log.js';
import { parsePage } from '../../core/log/pages.js';
import { foldRecords } from '../../core/log/read.js';
import type { Conditions, Tenure } from '../../core/ownership/tenure.js';
import type { SessionEvent, SessionRecord } from '../../model/events.js';
import { fieldIs } from '../../model/fields.js';
import type { OwnEvent } from '../../model/own-events.js';
import { BatonError, hasCode } from '../../util/errors.js';
import { RECORDING } from '../steps/steps.js';

/** Values that stand for things outside the log, which a rewind cannot take back. */
const LASTING_VALUES = /^baton\.(workspace|attachment)/;
const KEYS_AN_EVENT = 100;
const STATE_TYPES = [
  'baton.value',
  'baton.value_staged',
  'baton.value_applied',
  'baton.step_started',
  'baton.step_finished',
  'baton.step_failed',
  'baton.steps_undone',
];

/** For each name, the seq of the record that has its state: at a checkpoint, and at the end. 0 is no state. */
class Sources {
  readonly #keptSeq: number;
  readonly #kept = new Map<string, number>();
  readonly #later = new Map<string, number>();

  constructor(keptSeq: number) {
    this.#keptSeq = keptSeq;
  }

  note(seq: number, name: string, source: number): void {
    (seq <= this.#keptSeq ? this.#kept : this.#later).set(name, source);
  }

  /** The names whose state has changed since the checkpoint, each with its source then. */
  changed(): [name: string, source: number][] {
    return [...this.#later].flatMap(([name, now]): [string, number][] => {
      const then = this.#kept.get(name) ?? 0;
      return then === now ? [] : [[name, then]];
    });
  }
}

/** Folds a log into what a rewind must change. It keeps seqs, since the values may not fit in memory together. */
class StateHistory {
  readonly values: Sources;
  readonly steps: Sources;
  /** What is staged and not applied. At the end of the log, that is from a rewind that was cut off. */
  readonly staged = new Map<string, number>();
  stagedSeq = 0;

  constructor(keptSeq: number) {
    this.values = new Sources(keptSeq);
    this.steps = new Sources(keptSeq);
  }

  add({ seq, event: given }: SessionRecord): void {
    const event = given as OwnEvent;
    switch (event.type) {
      case 'baton.value':
        if (!LASTING_VALUES.test(event.name)) this.values.note(seq, event.name, event.value === undefined ? 0 : seq);
        return;
      case 'baton.value_staged':
        if (event.value === undefined) this.staged.delete(event.name);
        else this.staged.set(event.name, seq);
        this.stagedSeq = seq;
        return;
      case 'baton.value_applied':
        this.values.note(seq, event.name, this.staged.get(event.name) ?? 0);
        this.staged.delete(event.name);
        return;
      case 'baton.steps_undone':
        for (const key of event.keys) this.steps.note(seq, key, 0);
        return;
      case 'baton.step_started':
      case 'baton.step_finished':
      case 'baton.step_failed':
        // A step that failed runs again, just as one that never began.
        if (!event.key.startsWith(RECORDING))
          this.steps.note(seq, event.key, event.type === 'baton.step_failed' ? 0 : seq);
    }
  }
}

async function* eventsAt(log: Log, seqs: number[]): AsyncGenerator<SessionEvent> {
  const wanted = new Set(seqs.filter((seq) => seq > 0).sort((a, b) => a - b));
  const [first] = wanted;
  if (first === undefined) return;
  for await (const page of readPages(log, first - 1, [...wanted].at(-1))) {
    for (const { seq, event } of parsePage(log, page, STATE_TYPES)) if (wanted.has(seq)) yield event;
  }
}

/** Writes one of a rewind's batches. `expect` fails if another rewind has staged or dropped a value meanwhile. */
export async function writeRewind(tenure: Tenure, events: SessionEvent[], conditions: Conditions): Promise<number> {
  try {
    return (await tenure.write(events, conditions)).lastSeq;
  } catch (error) {
    if (!hasCode(error, 'INVALID_TRANSITION')) throw error;
    const message = `Another rewind of session ${JSON.stringify(tenure.ref.id)} ran at the same time, so this one was not stored. Try again.`;
    throw new BatonError('INVALID_TRANSITION', message, { session: tenure.ref.id, cause: error });
  }
}

/**
 * Gives the one batch that takes values and steps back to how they were at `keptSeq`, and its condition.
 * Values for which it has no room are staged now, where no reader sees them, and the batch only names them.
 */
export async function prepareUndo(
  tenure: Tenure,
  keptSeq: number,
): Promise<Pick<Conditions, 'expect'> & { events: SessionEvent[] }> {
  const history = new StateHistory(keptSeq);
  await foldRecords(tenure, { types: STATE_TYPES }, (record) => history.add(record));
  const [values, steps] = [history.values.changed(), history.steps.changed()];
  const abandoned = new Set(history.staged.keys());
  let { stagedSeq } = history;

  const events: SessionEvent[] = values
    .filter(([, source]) => source === 0)
    .map(([name]) => ({ type: 'baton.value', name }));
  for (let at = 0; at < steps.length; at += KEYS_AN_EVENT) {
    events.push({ type: 'baton.steps_undone', keys: steps.slice(at, at + KEYS_AN_EVENT).map(([key]) => key) });
  }
  // The other half is for the names and the marker.
  let roomBytes = tenure.runtime.rules.maxBatchBytes / 2;
  for await (const event of eventsAt(
    tenure,
    [...values, ...steps].map(([, source]) => source),
  )) {
    if (event.type.startsWith('baton.step')) {
      events.push(event);
      continue;
    }
    const { name, value } = event as SessionEvent & OwnEvent<'baton.value'>;
    const bytes = Buffer.byteLength(JSON.stringify(value));
    if (bytes <= roomBytes) {
      roomBytes -= bytes;
      events.push({ type: 'baton.value', name, value });
    } else {
      const staged = { type: 'baton.value_staged', name, value };
      stagedSeq = await writeRewind(tenure, [staged], { expect: [fieldIs('stagedSeq', stagedSeq)] });
      abandoned.delete(name);
      events.push({ type: 'baton.value_applied', name });
    }
  }
  for (const name of abandoned) events.push({ type: 'baton.value_staged', name });
  return { events, expect: [fieldIs('stagedSeq', stagedSeq)] };
}
