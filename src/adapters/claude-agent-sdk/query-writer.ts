import type { SessionKey, SessionStoreEntry } from '@anthropic-ai/claude-agent-sdk';
import type { Lease } from '../../index.js';
import type { Mirror } from '../shared/mirror.js';
import type { Transcripts, TurnPrompt } from './transcripts.js';

/** Stores one query's entries under a lease. A query changes its session id only when its conversation is cleared. */
export class QueryWriter {
  readonly #lease: Lease;
  readonly #mirror: Pick<Mirror<Transcripts>, 'write'>;
  readonly #cleared = new Set<string>();
  #sessionId: string;

  constructor(lease: Lease, mirror: Pick<Mirror<Transcripts>, 'write'>, sessionId: string) {
    this.#lease = lease;
    this.#mirror = mirror;
    this.#sessionId = sessionId;
  }

  async append(key: SessionKey, entries: SessionStoreEntry[], turn?: TurnPrompt): Promise<void> {
    // The SDK still adds its last notes to a conversation after it has begun the next.
    if (this.#cleared.has(key.sessionId)) return;
    const writer = { lease: this.#lease };
    if (key.sessionId !== this.#sessionId) {
      await this.#mirror.write(writer, (transcripts) => transcripts.clearing(key.sessionId));
      this.#cleared.add(this.#sessionId);
      this.#sessionId = key.sessionId;
    }
    await this.#mirror.write(writer, (transcripts) => transcripts.appending(key, entries, turn));
  }
}
