import type { SessionStoreEntry } from '@anthropic-ai/claude-agent-sdk';
import type { SessionEvent } from '../../index.js';
import { countOf, type Fields, fieldsOf, stringOf } from '../../util/objects.js';
import { isContent } from '../shared/content.js';
import { remainder } from '../shared/remainder.js';

/** The event that an entry is stored as. With its `rest`, it gives the entry back. */
export interface EntryEvent extends SessionEvent {
  by: 'claude-agent-sdk';
  /** Set for a sub-agent's transcript. */
  subpath?: string;
  rest: unknown;
  /** Set on a turn's prompt, and the same in a retry of that turn. */
  promptOf?: string;
  /** The hash of the `user_input` that has the message's content, which `rest` then lacks. */
  sent?: string;
}

const TOKEN_FIELDS = {
  input: 'input_tokens',
  output: 'output_tokens',
  cacheRead: 'cache_read_input_tokens',
  cacheWrite: 'cache_creation_input_tokens',
};

/** Every entry of a response repeats the response's usage so far. This counts each token once. */
export class Tally {
  readonly #counted: Map<string, number>;
  readonly #earlier: Tally | undefined;

  /** What is counted here is not added to `earlier`. */
  constructor(earlier?: Tally) {
    this.#counted = new Map();
    this.#earlier = earlier;
  }

  /** What the entry adds. */
  count(entry: SessionStoreEntry): Fields | undefined {
    const { id = entry.uuid, usage } = fieldsOf(entry.message);
    // A fork begins with its parent's entries, which the parent has paid for.
    if (entry.type !== 'assistant' || !usage || entry.forkedFrom) return undefined;
    const gains = Object.entries(TOKEN_FIELDS).map(([name, field]) => {
      const key = `${name} ${id}`;
      const counted = this.#counted.get(key) ?? (this.#earlier ? this.#earlier.#counted.get(key) : 0) ?? 0;
      const total = Math.max(counted, countOf(fieldsOf(usage)[field]));
      if (total > 0 && id !== undefined) this.#counted.set(key, total);
      return [name, total - counted];
    });
    return Object.fromEntries(gains);
  }
}

function shownOf(entry: SessionStoreEntry, isAside: boolean, tally: Tally): SessionEvent {
  const { content, model, stop_reason: stopReason } = fieldsOf(entry.message);
  // What is typed while a tool runs is saved only as an attachment.
  const { type, prompt, isMeta } = fieldsOf(entry.attachment);
  if (type === 'queued_command' && !isMeta && isContent(prompt)) return { type: 'user_input', content: prompt };
  if ((entry.type !== 'user' && entry.type !== 'assistant') || !isContent(content))
    return { type: `claude-code.${entry.type}` };
  if (entry.type === 'assistant') {
    if (entry.isApiErrorMessage === true)
      return { type: 'provider_error', message: stringOf(fieldsOf(content[0]).text) };
    const named = model === '<synthetic>' || isAside ? undefined : stringOf(model);
    return { type: 'llm_response', content, model: named, stopReason: stringOf(stopReason), usage: tally.count(entry) };
  }
  if (entry.isCompactSummary === true && !isAside) return { type: 'compaction', messages: [{ role: 'user', content }] };
  if (entry.isMeta === true || entry.isCompactSummary === true) return { type: 'context', content };
  const only = fieldsOf(content.length === 1 && content[0]);
  if (only.type !== 'tool_result' || typeof only.tool_use_id !== 'string') return { type: 'user_input', content };
  const denied = fieldsOf(entry.permissionDecision).decision === 'reject' || undefined;
  return { type: 'tool_result', id: only.tool_use_id, content: only.content, isError: only.is_error === true, denied };
}

export function eventOf(entry: SessionStoreEntry, subpath: string | undefined, tally: Tally): EntryEvent {
  const isAside = subpath !== undefined || entry.isSidechain === true;
  const shown = shownOf(entry, isAside, tally);
  return { ...shown, sidechain: isAside || undefined, by: 'claude-agent-sdk', subpath, rest: remainder(entry, shown) };
}
