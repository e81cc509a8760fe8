import { isEvent, type SessionEvent } from '../../model/events.js';
import { hasCode } from '../../util/errors.js';
import { fieldsOf } from '../../util/objects.js';
import { aiSdk, aiSdkEvents } from '../import/ai-sdk.js';
import { ROW_GAP } from '../import/claude-code.js';
import { agentMessage, isPreamble } from '../import/codex.js';
import { cursor, cursorEvents } from '../import/cursor.js';
import { claudeEntries } from './claude.js';
import type { ClientEntry, ClientRecord } from './client-record.js';
import { isSaid } from './client-record.js';
import { geminiEntries } from './gemini.js';
import type { Entry } from './turns.js';

export interface LiveEntries {
  entries: Entry[];
  /** A live record names one that was not given. */
  incomplete: boolean;
}

/** The entries that are part of the conversation, by the rules of the program that wrote them. */
export function liveEntries(all: ClientEntry[]): LiveEntries {
  const entries = all.some(({ client }) => client?.format === 'gemini-cli') ? geminiEntries(all) : all;
  const hasRows = all.some(({ client, event }) => client?.format === 'claude-code' || event === ROW_GAP);
  return hasRows ? claudeEntries(entries) : { entries, incomplete: false };
}

/** Codex keeps its preambles through a compaction, and format 1 took some of them for prompts. */
export function isClientPreamble(event: SessionEvent, client: ClientRecord | undefined): boolean {
  return client?.format === 'codex' && isEvent(event, 'user_input') && isPreamble(event.content);
}

/** What a record says, if format 1 imported it as saying nothing. */
export function readAgain({ format, fields, event }: ClientRecord, seq: number): SessionEvent[] | undefined {
  if (!fields) return undefined;
  if (event.type === 'codex.response_item') return [agentMessage(fieldsOf(fields.payload)) ?? []].flat();
  if (format !== 'chat' || 'content' in fields || !Array.isArray(event.content) || event.content.length > 0) {
    return undefined;
  }
  try {
    const isCursor = cursor.recognises(fields, []);
    const events = isCursor ? cursorEvents(fields, seq) : aiSdk.recognises(fields, []) ? aiSdkEvents(fields) : [];
    return events.filter(isSaid);
  } catch (error) {
    // It would be refused today, and stays as it was stored.
    if (hasCode(error, 'INVALID_INPUT')) return undefined;
    throw error;
  }
}
