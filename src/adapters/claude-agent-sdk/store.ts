import type { SessionKey, SessionStore, SessionStoreEntry, SessionSummaryEntry } from '@anthropic-ai/claude-agent-sdk';
import type { Baton, Session } from '../../index.js';
import { ifFound } from '../shared/errors.js';
import { type Mirror, Mirrors, type Writer } from '../shared/mirror.js';
import { sessionPages } from '../shared/sessions.js';
import { SUMMARY, type Summary, Transcripts } from './transcripts.js';

/** For `new BatonSessionStore`. */
export interface BatonSessionStoreOptions {
  /** Stands in for every `projectKey`. Without it the key follows the working folder, and so must a resume. */
  project?: string;
  /** How many sessions it keeps in memory. The default is 64. */
  cachedSessions?: number;
}

/**
 * A `SessionStore` for the Claude Agent SDK. It cannot stop two hosts from resuming one session, since the SDK goes on
 * when a store refuses: use `leased` for that.
 */
export class BatonSessionStore implements SessionStore {
  readonly #baton: Baton;
  readonly #project: string | undefined;
  readonly #mirrors: Mirrors<Transcripts>;

  constructor(baton: Baton, { project, cachedSessions }: BatonSessionStoreOptions = {}) {
    this.#baton = baton;
    this.#project = project;
    this.#mirrors = new Mirrors(() => new Transcripts(), cachedSessions);
  }

  /** The Baton session of a key: `<project>:<session id>`, in that project. No I/O. */
  session(key: Pick<SessionKey, 'projectKey' | 'sessionId'>): Session {
    const escaped = key.sessionId.replace(/[%:]/g, encodeURIComponent);
    return this.#baton.session(`${this.#project ?? key.projectKey}:${escaped}`);
  }

  async append(key: SessionKey, entries: SessionStoreEntry[]): Promise<void> {
    await this.#mirror(key).write(this.#writer(key), (transcripts) => transcripts.appending(key, entries));
  }

  async load(key: SessionKey): Promise<SessionStoreEntry[] | null> {
    return this.#mirror(key).read((transcripts) => transcripts.load(key.subpath));
  }

  async listSubkeys(key: Pick<SessionKey, 'projectKey' | 'sessionId'>): Promise<string[]> {
    return this.#mirror(key).read((transcripts) => transcripts.subpaths());
  }

  async listSessions(projectKey: string): Promise<{ sessionId: string; mtime: number }[]> {
    return (await this.listSessionSummaries(projectKey)).map(({ sessionId, mtime }) => ({ sessionId, mtime }));
  }

  async listSessionSummaries(projectKey: string): Promise<SessionSummaryEntry[]> {
    const summaries: SessionSummaryEntry[] = [];
    for await (const page of sessionPages(this.#baton, this.#project ?? projectKey)) {
      const reads = page.map(async ({ id, updatedAt }) => {
        const summary = await ifFound(this.#baton.session(id).get<Summary>(SUMMARY));
        // A session under an id of the user's own could not be loaded by its key.
        const loadable = summary && this.session({ projectKey, sessionId: summary.sessionId }).id === id;
        return loadable ? [{ ...summary, mtime: Date.parse(updatedAt) }] : [];
      });
      summaries.push(...(await Promise.all(reads)).flat());
    }
    return summaries;
  }

  async delete(key: SessionKey): Promise<void> {
    const { subpath } = key;
    if (subpath === undefined) await this.#mirror(key).inOrder(() => ifFound(this.session(key).delete()));
    else await this.#mirror(key).write(this.#writer(key), (transcripts) => transcripts.deleting(subpath));
  }

  #mirror(key: SessionKey): Mirror<Transcripts> {
    return this.#mirrors.of(this.session(key));
  }

  #writer(key: SessionKey): Writer {
    return { create: () => this.#baton.open({ id: this.session(key).id, project: this.#project ?? key.projectKey }) };
  }
}
