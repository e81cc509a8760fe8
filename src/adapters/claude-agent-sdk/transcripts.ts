import {
  foldSessionSummary,
  type SessionKey,
  type SessionStoreEntry,
  type SessionSummaryEntry,
} from '@anthropic-ai/claude-agent-sdk';
import type { SessionRecord } from '../../index.js';
import { invalid } from '../../util/validate.js';
import type { Change, Fold } from '../shared/mirror.js';
import { rebuild } from '../shared/remainder.js';
import { type EntryEvent, eventOf, Tally } from './events.js';

/** The named value that holds the main transcript's summary, so that a listing replays nothing. */
export const SUMMARY = 'claude-agent-sdk.summary';
const DELETED = 'claude-code.subpath-deleted';

export type Summary = Omit<SessionSummaryEntry, 'mtime'>;

interface Transcript {
  events: EntryEvent[];
  uuids: Set<string>;
}

const entryOf = (event: EntryEvent): SessionStoreEntry => rebuild(event.rest, event) as SessionStoreEntry;

/** A session's main transcript and those of its sub-agents, which share one log and so one lease. */
export class Transcripts implements Fold {
  summary: Summary | undefined;
  #stagedSummary: Summary | undefined;
  readonly #bySubpath = new Map<string | undefined, Transcript>();
  readonly #tally = new Tally();

  add({ event }: SessionRecord): void {
    if (event.name === SUMMARY) {
      if (event.type === 'baton.value') this.summary = event.value as Summary;
      else if (event.type === 'baton.value_staged') this.#stagedSummary = event.value as Summary;
      else if (event.type === 'baton.value_applied') this.summary = this.#stagedSummary;
    }
    if (event.by !== 'claude-agent-sdk') return;
    const { subpath } = event as EntryEvent;
    if (event.type === DELETED && !('rest' in event)) {
      this.#bySubpath.delete(subpath);
      return;
    }
    const transcript = this.#bySubpath.get(subpath) ?? { events: [], uuids: new Set() };
    this.#bySubpath.set(subpath, transcript);
    transcript.events.push(event as EntryEvent);
    const entry = entryOf(event as EntryEvent);
    if (entry.uuid) transcript.uuids.add(entry.uuid);
    this.#tally.count(entry);
  }

  load(subpath: string | undefined): SessionStoreEntry[] | null {
    return this.#bySubpath.get(subpath)?.events.map(entryOf) ?? null;
  }

  subpaths(): string[] {
    return [...this.#bySubpath.keys()].filter((subpath) => subpath !== undefined);
  }

  /** The batch that adds the entries, but for those whose `uuid` the transcript has. */
  appending(key: SessionKey, entries: SessionStoreEntry[]): Change {
    const { subpath } = key;
    if (subpath === '') throw invalid('key.subpath', 'leave it out for the main transcript');
    const known = this.#bySubpath.get(subpath)?.uuids;
    const seen = new Set<string>();
    const fresh = entries.filter(({ uuid }) => !uuid || (!known?.has(uuid) && !seen.has(uuid) && seen.add(uuid)));
    const tally = new Tally(this.#tally);
    const events = fresh.map((entry) => eventOf(entry, subpath, tally));
    if (subpath !== undefined) return { events };
    const { sessionId, data } = foldSessionSummary(this.summary && { ...this.summary, mtime: 0 }, key, fresh);
    const changed = JSON.stringify(data) !== JSON.stringify(this.summary?.data);
    return { events, values: changed ? { [SUMMARY]: { sessionId, data } } : undefined };
  }

  /** The batch that drops a sub-agent's transcript. The log keeps its events. */
  deleting(subpath: string): Change {
    return { events: this.#bySubpath.has(subpath) ? [{ type: DELETED, by: 'claude-agent-sdk', subpath }] : [] };
  }
}
