import type { Log } from '../../core/log/log.js';
import { foldRecords } from '../../core/log/read.js';
import { isEvent, type SessionEvent, type SessionRecord } from '../../model/events.js';
import { isOwnEvent } from '../../model/own-events.js';
import { callDigest } from '../../model/spans.js';
import type { Store } from '../../store/store.js';
import { reportsIn } from '../../transcript/calls.js';
import { isEdit } from '../../transcript/edits.js';
import { namesToFind, namesToKeep } from '../../transcript/messages/ids.js';
import { eventOf } from '../../transcript/messages.js';
import { stringOf } from '../../util/objects.js';
import type { StretchFields } from './stretch.js';

// An id that any earlier message has used is renamed, and nothing of a bounded size can say whether one has. So a
// connection reads a session's ids once, keeps their digests, and from then on reads only what has been added.

/** About 20 MB. The session that was read last is kept even if it has more. */
const MAX_KEPT_IDS = 250_000;
const MAX_KEPT_SESSIONS = 10_000;
const TYPES = [
  ...['user_input', 'llm_response', 'tool_use', 'tool_call_start', 'context', 'compaction'],
  ...['checkpoint', 'rewound', 'baton.turn_started', 'baton.input_received'],
];

function idsIn(event: SessionEvent): string[] {
  if (isEvent(event, 'compaction')) return (event.messages ?? []).map(eventOf).flatMap(idsIn);
  const reports = reportsIn(isEdit(event) ? { ...event, type: 'llm_response' } : event);
  return [...reports.map(([, { id }]) => id), ...[stringOf(event.messageId)?.toWellFormed() ?? []].flat()];
}

/** The ids of the calls and messages of a live context, also of those that have since been taken back. */
class UsedIds {
  readonly firstSeqs = new Map<string, number>();
  /** What it holds for: an incarnation, a context, and the time between two failovers. */
  readonly validity: string;
  /** How many of its ids the cache has counted. */
  counted = 0;
  #after: number;
  #through: number;
  #checkpoints: number[] = [];
  #lacksEarlier = false;
  /** The seqs of input from before the compaction that a turn was given after it, until they have been read. */
  readonly #queued = new Set<number>();

  constructor(validity: string, after: number) {
    this.validity = validity;
    this.#after = this.#through = after;
  }

  /** Calls may overlap: each record is taken from whichever brings it first. */
  async readThrough(log: Log, through: number, incarnation: string | undefined): Promise<void> {
    while (this.#through < through || this.#lacksEarlier) {
      if (this.#lacksEarlier) [this.#after, this.#through, this.#checkpoints, this.#lacksEarlier] = [0, 0, [], false];
      const after = this.#after;
      await foldRecords(log, { after: this.#through, through, types: TYPES, incarnation }, (record) => {
        if (after === this.#after && record.seq > this.#through) this.#add(record);
      });
      if (after === this.#after) this.#through = Math.max(this.#through, through);
    }
    for (const seq of this.#queued) {
      await foldRecords(log, { after: seq - 1, through: seq, incarnation }, (record) => this.#addIds(record));
      this.#queued.delete(seq);
    }
  }

  #addIds({ seq, event }: SessionRecord): void {
    for (const digest of idsIn(event).flatMap(namesToKeep).map(callDigest))
      this.firstSeqs.set(digest, Math.min(seq, this.firstSeqs.get(digest) ?? seq));
  }

  #add(record: SessionRecord): void {
    const { seq, event } = record;
    this.#through = seq;
    this.#addIds(record);
    if (this.#after === 0) return;
    // A rewind, and input that was queued, can bring back what came before the compaction.
    if (isEvent(event, 'checkpoint')) this.#checkpoints.push(event.promptIndex);
    else if (isEvent(event, 'rewound')) {
      this.#checkpoints.length = this.#checkpoints.lastIndexOf(event.toPromptIndex) + 1;
      this.#lacksEarlier ||= this.#checkpoints.length === 0 && event.toPromptIndex >= 0;
    } else if (isOwnEvent(event, 'baton.turn_started') && event.turn <= this.#after) this.#queued.add(event.turn);
    else if (isOwnEvent(event, 'baton.input_received') && event.input <= this.#after) this.#queued.add(event.input);
  }
}

/** Those of the sessions that a connection has read last. */
class Cache {
  readonly #sessions = new Map<string, UsedIds>();
  #ids = 0;

  get(sid: string): UsedIds | undefined {
    return this.#sessions.get(sid);
  }

  keep(sid: string, used: UsedIds): void {
    this.#drop(sid);
    used.counted = used.firstSeqs.size;
    this.#ids += used.counted;
    for (const oldest of this.#sessions.keys()) {
      if (this.#ids <= MAX_KEPT_IDS && this.#sessions.size < MAX_KEPT_SESSIONS) break;
      this.#drop(oldest);
    }
    this.#sessions.set(sid, used);
  }

  #drop(sid: string): void {
    this.#ids -= this.#sessions.get(sid)?.counted ?? 0;
    this.#sessions.delete(sid);
  }
}

const caches = new WeakMap<Store, Cache>();

/** The first record up to `through` that may have used one of the ids, in the context that begins at `start`. */
export async function firstUseOf(
  log: Log,
  { incarnation }: StretchFields,
  start: number,
  { ids, through }: { ids: string[]; through: number },
): Promise<number | undefined> {
  if (ids.length === 0) return undefined;
  const { runtime, ref } = log;
  const cache = caches.get(runtime.store) ?? new Cache();
  caches.set(runtime.store, cache);
  const validity = `${incarnation} ${start} ${runtime.store.generation}`;
  const kept = cache.get(ref.sid);
  const used = kept?.validity === validity ? kept : new UsedIds(validity, Math.max(start - 1, 0));
  await used.readThrough(log, through, incarnation);
  cache.keep(ref.sid, used);
  const names = new Set([...new Set(ids)].flatMap(namesToFind));
  const first = [...names].reduce(
    (least, name) => Math.min(least, used.firstSeqs.get(callDigest(name)) ?? least),
    Infinity,
  );
  return first <= through ? first : undefined;
}
