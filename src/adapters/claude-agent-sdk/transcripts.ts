import {
  foldSessionSummary,
  type SessionKey,
  type SessionStoreEntry,
  type SessionSummaryEntry,
} from '@anthropic-ai/claude-agent-sdk';
import type { SessionRecord } from '../../index.js';
import { fieldsOf, stringOf } from '../../util/objects.js';
import { invalid } from '../../util/validate.js';
import type { Change, Fold } from '../shared/mirror.js';
import { rebuild } from '../shared/remainder.js';
import { digestOf } from '../shared/steps.js';
import { type EntryEvent, eventOf, Tally } from './events.js';

/** The named value that holds the main transcript's summary, so that a listing replays nothing. */
export const SUMMARY = 'claude-agent-sdk.summary';
const DELETED = 'claude-code.subpath-deleted';

export type Summary = Omit<SessionSummaryEntry, 'mtime'>;

interface Transcript {
  events: EntryEvent[];
  uuids: Set<string>;
}

/** Which entry is the prompt of a turn, and of which. */
export interface TurnPrompt {
  uuid: string;
  promptOf: string;
}

/** The SDK refuses to resume a transcript that has no message yet. */
export const isResumable = (entries: SessionStoreEntry[] | null): boolean =>
  entries?.some(({ type }) => type === 'user' || type === 'assistant') ?? false;

/** A session's main transcript and those of its sub-agents, which share one log and so one lease. */
export class Transcripts implements Fold {
  summary: Summary | undefined;
  #stagedSummary: Summary | undefined;
  readonly #bySubpath = new Map<string | undefined, Transcript>();
  readonly #tally = new Tally();
  /** The content of the input that was sent to the session, by its hash. */
  readonly #sent = new Map<string, unknown>();
  #sessionId: string | undefined;

  /** The SDK's id of the conversation. `/clear` begins one with a new id. */
  get sessionId(): string | undefined {
    return this.summary?.sessionId ?? this.#sessionId;
  }

  add({ event }: SessionRecord): void {
    if (event.name === SUMMARY) {
      if (event.type === 'baton.value') this.summary = event.value as Summary;
      else if (event.type === 'baton.value_staged') this.#stagedSummary = event.value as Summary;
      else if (event.type === 'baton.value_applied') this.summary = this.#stagedSummary;
    }
    if (event.by !== 'claude-agent-sdk') {
      if (event.type === 'user_input') this.#sent.set(digestOf(event.content), event.content);
      return;
    }
    const { subpath } = event as EntryEvent;
    if (!('rest' in event)) {
      if (event.type === DELETED) this.#bySubpath.delete(subpath);
      if (event.type !== 'compaction') return;
      this.#bySubpath.clear();
      this.#sessionId = stringOf(event.cleared);
      return;
    }
    const transcript = this.#bySubpath.get(subpath) ?? { events: [], uuids: new Set() };
    this.#bySubpath.set(subpath, transcript);
    transcript.events.push(event as EntryEvent);
    const entry = this.entryOf(event as EntryEvent);
    if (subpath === undefined) this.#sessionId = stringOf(entry.sessionId) ?? this.#sessionId;
    if (entry.uuid) transcript.uuids.add(entry.uuid);
    this.#tally.count(entry);
  }

  protected entryOf(event: EntryEvent): SessionStoreEntry {
    const entry = rebuild(event.rest, event) as SessionStoreEntry;
    if (event.sent === undefined) return entry;
    return { ...entry, message: { ...fieldsOf(entry.message), content: structuredClone(this.#sent.get(event.sent)) } };
  }

  load(subpath: string | undefined): SessionStoreEntry[] | null {
    return this.#bySubpath.get(subpath)?.events.map((event) => this.entryOf(event)) ?? null;
  }

  subpaths(): string[] {
    return [...this.#bySubpath.keys()].filter((subpath) => subpath !== undefined);
  }

  /**
   * The batch that adds the entries, but for those whose `uuid` the transcript has. A turn begins no summary, since only
   * the drop-in's listing reads one, and it would repeat the prompt.
   */
  appending(key: SessionKey, entries: SessionStoreEntry[], turn?: TurnPrompt): Change {
    const { subpath } = key;
    if (subpath === '') throw invalid('key.subpath', 'leave it out for the main transcript');
    const known = this.#bySubpath.get(subpath)?.uuids;
    const seen = new Set<string>();
    const fresh = entries.filter(({ uuid }) => !uuid || (!known?.has(uuid) && !seen.has(uuid) && seen.add(uuid)));
    const tally = new Tally(this.#tally);
    const events = fresh.map((entry) =>
      turn && entry.uuid === turn.uuid ? this.#promptEvent(entry, turn, tally) : eventOf(entry, subpath, tally),
    );
    if (subpath !== undefined || (turn && !this.summary)) return { events };
    const { sessionId, data } = foldSessionSummary(this.summary && { ...this.summary, mtime: 0 }, key, fresh);
    const changed = JSON.stringify(data) !== JSON.stringify(this.summary?.data);
    return { events, values: changed ? { [SUMMARY]: { sessionId, data } } : undefined };
  }

  #promptEvent(entry: SessionStoreEntry, { promptOf }: TurnPrompt, tally: Tally): EntryEvent {
    const { content, ...message } = fieldsOf(entry.message);
    const sent = digestOf(content);
    if (!this.#sent.has(sent)) return { ...eventOf(entry, undefined, tally), promptOf };
    return { ...eventOf({ ...entry, message }, undefined, tally), promptOf, sent };
  }

  /** The batch that begins an empty conversation under a new id. The log keeps the old one's events. */
  clearing(sessionId: string): Change {
    if (sessionId === this.sessionId) return { events: [] };
    const events = [{ type: 'compaction', messages: [], by: 'claude-agent-sdk', cleared: sessionId }];
    return { events, values: this.summary && { [SUMMARY]: { sessionId, data: {} } } };
  }

  /** The batch that drops a sub-agent's transcript. The log keeps its events. */
  deleting(subpath: string): Change {
    return { events: this.#bySubpath.has(subpath) ? [{ type: DELETED, by: 'claude-agent-sdk', subpath }] : [] };
  }
}
