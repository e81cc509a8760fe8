import { randomUUID } from 'node:crypto';
import type { SessionStoreEntry } from '@anthropic-ai/claude-agent-sdk';
import { defined, type Fields, fieldsOf } from '../../util/objects.js';
import type { StoredCall } from './progress.js';

// The entries that Baton itself adds to a transcript, in the SDK's own form.

function entryAfter(parent: SessionStoreEntry, type: string, fields: Fields): SessionStoreEntry {
  const { uuid: parentUuid, userType, entrypoint, cwd, sessionId, version, gitBranch } = parent;
  const place = { uuid: randomUUID(), parentUuid, isSidechain: false, timestamp: new Date().toISOString() };
  return defined({ type, ...place, ...fields, userType, entrypoint, cwd, sessionId, version, gitBranch });
}

/** The result of a call that will never have one of its own. Without it the SDK would hide the call from the model. */
export function errorResult({ id, entry }: StoredCall, content: string): SessionStoreEntry {
  const message = { role: 'user', content: [{ type: 'tool_result', tool_use_id: id, content, is_error: true }] };
  return entryAfter(entry, 'user', { message, sourceToolAssistantUUID: entry.uuid });
}

/**
 * What the SDK stores when a `PreToolUse` hook defers a call. On a resume it runs that call, with the input that the
 * model gave, and does not ask the model again.
 */
export function deferral({ id, name }: StoredCall, entries: SessionStoreEntry[]): SessionStoreEntry {
  const last = entries.findLast((entry) => entry.uuid && 'parentUuid' in entry) as SessionStoreEntry;
  const hook = { hookName: 'settings', hookEvent: 'PreToolUse' };
  const attachment = { type: 'hook_deferred_tool', toolUseID: id, toolName: name, toolInput: {}, ...hook };
  return entryAfter(last, 'attachment', { attachment });
}

/** The entry with less in it, for when it is too large to store. Undefined if nothing can be left out. */
export function shortened(entry: SessionStoreEntry): SessionStoreEntry | undefined {
  const { toolUseResult, ...rest } = entry;
  if (toolUseResult !== undefined) return rest;
  const message = fieldsOf(entry.message);
  const [block] = Array.isArray(message.content) ? message.content.map(fieldsOf) : [];
  const content = 'The tool ran, but its result was too large to keep.';
  if (block?.type !== 'tool_result' || block.content === content) return undefined;
  return { ...entry, message: { ...message, content: [{ ...block, content }] } };
}
