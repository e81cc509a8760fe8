import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { SessionKey, SessionStore, SessionStoreEntry } from '@anthropic-ai/claude-agent-sdk';
import type { Lease, SessionEvent } from '../../index.js';
import { hasCode } from '../../util/errors.js';
import { type Fields, fieldsOf } from '../../util/objects.js';
import { Serial } from '../../util/serial.js';
import type { Mirror } from '../shared/mirror.js';
import { shortened } from './entries.js';
import type { Progress } from './progress.js';
import { QueryWriter } from './query-writer.js';
import type { TurnPrompt } from './transcripts.js';

/** They repeat a prompt or a call's input, to record what the turn's own events do. */
const LEFT_OUT = ['queue-operation', 'last-prompt', 'call-started'];
const OUTAGE_PAUSE_MS = 200;

/** What the parts of one query share. */
export interface QueryState {
  /** Aborts once nothing more of the query is to be stored or started. */
  closed: AbortSignal;
  close(): void;
  fail(error: unknown): void;
}

interface RecorderOptions {
  lease: Lease;
  mirror: Mirror<Progress>;
  progress: Progress;
  sessionId: string;
  prompt: TurnPrompt;
  /** The main transcript that the query resumes. */
  entries: SessionStoreEntry[];
}

/**
 * The store of one query in a turn. The SDK hands over each block of a response as it comes, and this keeps them back
 * until the response is whole, so that a host which dies leaves no half of one.
 */
export class Recorder implements SessionStore {
  /** As of the last write. */
  progress: Progress;
  readonly #options: RecorderOptions;
  readonly #query: QueryState;
  readonly #writer: QueryWriter;
  readonly #writes = new Serial();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  /** By id, the last fields of each response whose stream has ended. */
  readonly #ended = new Map<unknown, Fields>();
  #held: { key: SessionKey; entry: SessionStoreEntry }[] = [];

  constructor(options: RecorderOptions, query: QueryState) {
    this.progress = options.progress;
    this.#options = options;
    this.#query = query;
    this.#writer = new QueryWriter(options.lease, options.mirror, options.sessionId);
  }

  /** Whether entries are on their way to the log. */
  get busy(): boolean {
    return this.#held.length > 0 || !this.#writes.idle;
  }

  async load({ subpath }: SessionKey): Promise<SessionStoreEntry[] | null> {
    return subpath === undefined ? this.#options.entries : this.progress.load(subpath);
  }

  async listSubkeys(): Promise<string[]> {
    return this.progress.subpaths();
  }

  async append(key: SessionKey, given: SessionStoreEntry[]): Promise<void> {
    const entries = given.filter(({ type }) => !LEFT_OUT.includes(type));
    if (key.subpath !== undefined) return this.#store(key, entries);
    this.#held.push(...entries.map((entry) => ({ key, entry })));
    this.#release();
  }

  /** A block may be handed over before the response's usage and stop reason are known. These are those. */
  responseEnded(id: unknown, fields: Fields): void {
    this.#ended.set(id, fields);
    this.#release();
  }

  /** Stores an event of Baton's own, after the entries so far. */
  note(event: SessionEvent): Promise<void> {
    const { mirror, lease } = this.#options;
    return this.#write(() => mirror.write({ lease }, () => ({ events: [event] })));
  }

  /** Resolves once what has been released is stored, or never will be. */
  flushed(): Promise<void> {
    return this.#writes.run(async () => undefined);
  }

  /** Has `until` look again. */
  changed(): void {
    this.#changes.emit('change');
  }

  /** Resolves what `look` finds, or undefined if the query closes, or if no entry comes for `quietMs`. */
  async until<Found>(look: () => Found | undefined | false, quietMs = 2 ** 30): Promise<Found | undefined> {
    for (;;) {
      const found = look();
      if (found) return found;
      if (this.#query.closed.aborted) return undefined;
      const over = new AbortController();
      const end = (): void => over.abort();
      const timer = setTimeout(end, quietMs);
      this.#query.closed.addEventListener('abort', end);
      await once(this.#changes, 'change', over).catch(() => undefined);
      this.#query.closed.removeEventListener('abort', end);
      clearTimeout(timer);
      if (over.signal.aborted && !this.busy) return look() || undefined;
    }
  }

  /** An error from the API is the turn's outcome, and part of the transcript only if the SDK goes on after it. */
  #isUnfinished(entry: SessionStoreEntry): boolean {
    const { id, stop_reason: stopReason } = fieldsOf(entry.message);
    return entry.isApiErrorMessage === true || (entry.type === 'assistant' && !stopReason && !this.#ended.has(id));
  }

  #release(): void {
    const held = this.#held.map(({ entry }) => entry);
    const last = held.findLastIndex((entry) => entry.message !== undefined && !this.#isUnfinished(entry));
    const first = held.findIndex((entry, at) => at > last && this.#isUnfinished(entry));
    const released = this.#held.splice(0, first < 0 ? held.length : first);
    const final = released.findLast(({ entry }) => entry.type === 'assistant')?.entry;
    const message = fieldsOf(final?.message);
    if (final && !message.stop_reason) final.message = { ...message, ...this.#ended.get(message.id) };

    while (released[0]) {
      const { key } = released[0];
      const other = released.findIndex((each) => each.key.sessionId !== key.sessionId);
      const entries = released.splice(0, other < 0 ? released.length : other).map(({ entry }) => entry);
      this.#store(key, entries);
    }
  }

  #store(key: SessionKey, entries: SessionStoreEntry[]): void {
    if (entries.length > 0) void this.#write(() => this.#appendWhatFits(key, entries));
  }

  async #appendWhatFits(key: SessionKey, entries: SessionStoreEntry[]): Promise<void> {
    try {
      await this.#writer.append(key, entries, this.#options.prompt);
    } catch (error) {
      const smaller = entries.length > 1 ? entries : entries.flatMap((entry) => shortened(entry) ?? []);
      if (!hasCode(error, 'TOO_LARGE') || smaller.length === 0) throw error;
      for (const entry of smaller) await this.#appendWhatFits(key, [entry]);
    }
  }

  /** A write outlasts an outage for as long as the lease does, or a tool that has run would be left without its result. */
  async #write(write: () => Promise<void>): Promise<void> {
    const { lease, mirror } = this.#options;
    if (this.#query.closed.aborted) return;
    await this.#writes.run(async () => {
      for (; !this.#query.closed.aborted; await sleep(OUTAGE_PAUSE_MS)) {
        try {
          await write();
          this.progress = await mirror.read((progress) => progress);
          return;
        } catch (error) {
          if (lease.signal.aborted || !hasCode(error, 'UNAVAILABLE', 'OUTCOME_UNKNOWN', 'STORE_FULL'))
            this.#query.fail(error);
        }
      }
    });
    this.changed();
  }
}
