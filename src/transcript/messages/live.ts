import { ROW_GAP } from '../import/claude-code.js';
import { claudeEntries } from './claude.js';
import type { ClientEntry } from './client-record.js';
import type { Entry } from './turns.js';

export interface LiveEntries {
  entries: Entry[];
  /** A live record names one that was not given. */
  incomplete: boolean;
}

/** The entries that are part of the conversation, by the rules of the program that wrote them. */
export function liveEntries(entries: ClientEntry[]): LiveEntries {
  const hasRows = entries.some(({ client, event }) => client?.format === 'claude-code' || event === ROW_GAP);
  return hasRows ? claudeEntries(entries) : { entries, incomplete: false };
}
