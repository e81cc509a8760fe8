import { type Fields, fieldsOf, isFields } from '../../util/objects.js';
import { geminiEvents, listOf } from '../import/gemini-cli.js';
import { type ClientEntry, groupByRecord, SAID } from './client-record.js';
import type { Entry } from './turns.js';

/** The messages of a Gemini CLI chat, as its later records have changed, moved and removed them. */
class Chat {
  /** Each with an entry of the record that wrote it. */
  readonly messages = new Map<unknown, { message: Fields; entry: Entry }>();

  add(record: Fields, entry: Entry): void {
    const listed = fieldsOf(record.$set ?? record).messages;
    if (typeof record.$rewindTo === 'string') this.#rewind(record.$rewindTo);
    else if (isFields(record.$patch)) this.#patch(record.$patch);
    else if (Array.isArray(listed) && record.$set) this.messages.clear();
    for (const message of 'type' in record || 'role' in record ? [record] : listOf(listed)) {
      this.messages.set(message.id ?? message, { message, entry });
    }
  }

  /** The message goes, with all after it. An id that no message has takes them all. */
  #rewind(id: string): void {
    for (const each of [...this.messages.keys()].reverse()) {
      this.messages.delete(each);
      if (each === id) return;
    }
  }

  #patch(patch: Fields): void {
    for (const { id, content, toolCalls } of [patch, ...listOf(patch.updates)]) {
      const known = this.messages.get(id);
      if (!known) continue;
      const changed = new Map(listOf(toolCalls).map((call) => [call.id, call]));
      const calls = listOf(known.message.toolCalls).map((call) => ({ ...call, ...changed.get(call.id) }));
      known.message = { ...known.message, content: content ?? known.message.content, toolCalls: calls };
    }
    for (const id of [patch.removeIds].flat()) this.messages.delete(id);
    for (const id of [patch.orderIds].flat()) {
      const known = this.messages.get(id);
      if (known && this.messages.delete(id)) this.messages.set(id, known);
    }
  }
}

/** The entries of a log that was imported from Gemini CLI: the chat as its file leaves it, then what was added. */
export function geminiEntries(all: ClientEntry[]): Entry[] {
  const chat = new Chat();
  const added: Entry[] = [];
  for (const item of groupByRecord(all, 'gemini-cli')) {
    if ('record' in item) chat.add(item.whole(), item.entries[0] as Entry);
    else if (!item.client || SAID.includes(item.event.type)) added.push(item);
  }
  const entries: Entry[] = [];
  // A result may be recorded with its call, and again as the next message.
  const answered = new Set<unknown>();
  for (const { message, entry } of chat.messages.values()) {
    for (const event of geminiEvents(message)) {
      if (event.type === 'llm_response') answered.clear();
      if (event.type === 'tool_result' && 'toolCalls' in message) answered.add(event.id);
      else if (event.type === 'tool_result' && answered.has(event.id)) continue;
      if (SAID.includes(event.type)) entries.push({ ...entry, event });
    }
  }
  return [...entries, ...added];
}
