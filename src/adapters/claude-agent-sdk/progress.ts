import type { SessionStoreEntry } from '@anthropic-ai/claude-agent-sdk';
import type { SessionRecord } from '../../index.js';
import { fieldsOf } from '../../util/objects.js';
import { asBlocks, isContent } from '../shared/content.js';
import type { EntryEvent } from './events.js';
import { Transcripts, type TurnPrompt } from './transcripts.js';

/** The event of a call that was admitted and then had to wait, so that its tool has not run. */
export const NOT_STARTED = 'claude-agent-sdk.not_started';

/** After these the SDK asks the model to go on. */
const UNFINISHED: unknown[] = ['tool_use', 'max_tokens', 'pause_turn', null, undefined];

/** A tool call that is in a transcript. */
export interface StoredCall {
  id: string;
  name: string;
  input: unknown;
  /** The entry of the response that made it. */
  entry: SessionStoreEntry;
  /** Its tool may have run. */
  started: boolean;
  result?: { content: unknown };
}

/** The transcripts, and how far the latest prompt has come. It is all that a host needs to go on where another stopped. */
export class Progress extends Transcripts {
  prompt: TurnPrompt | undefined;
  /** How many responses the prompt has had. */
  responses = 0;
  /** The records of the last one. */
  response: SessionRecord[] = [];
  /** The calls of the last one. */
  calls: StoredCall[] = [];
  /** Nothing is left for the model to do. */
  answered = false;
  /** The last message is the model's, so the SDK sees nothing to resume. */
  endsInResponse = false;
  structuredOutput: unknown;
  /** It has left work running in the background, which ends with the SDK's process. */
  hasBackgroundWork = false;
  #responseId: unknown;
  /** The prompt's calls, its sub-agents' too, by id. Ids may recur. */
  readonly #byId = new Map<unknown, StoredCall[]>();
  readonly #byOrigin = new Map<unknown, StoredCall>();

  override add(record: SessionRecord): void {
    super.add(record);
    const { event } = record;
    if (event.type === 'tool_call_start' || event.type === NOT_STARTED) {
      const call = this.latest(event.id);
      if (call) call.started = event.type === 'tool_call_start';
      if (call && event.origin) this.#byOrigin.set(event.origin, call);
    } else if (event.by === 'claude-agent-sdk' && 'rest' in event) this.#addEntry(record, event as EntryEvent);
    else if (event.by === 'claude-agent-sdk' && 'cleared' in event) this.#begin(undefined);
  }

  latest(id: unknown): StoredCall | undefined {
    return this.#byId.get(id)?.at(-1);
  }

  find(id: string, entry: unknown): StoredCall | undefined {
    return this.#byId.get(id)?.find((call) => call.entry.uuid === entry);
  }

  /** The last call of this origin that was admitted. */
  admitted(origin: string): StoredCall | undefined {
    return this.#byOrigin.get(origin);
  }

  /** The calls of the last response that have no result. */
  open(): StoredCall[] {
    return this.calls.filter(({ result }) => !result);
  }

  #begin(prompt: TurnPrompt | undefined): void {
    Object.assign(this, { prompt, responses: 0, response: [], calls: [], answered: false });
    Object.assign(this, { structuredOutput: undefined, hasBackgroundWork: false });
    this.#byId.clear();
    this.#byOrigin.clear();
  }

  #addEntry(record: SessionRecord, event: EntryEvent): void {
    const entry = this.entryOf(event);
    const { id, content, model, stop_reason: stopReason } = fieldsOf(entry.message);
    const blocks = isContent(content) ? asBlocks(content) : [];
    const calls = blocks
      .filter(({ type }) => type === 'tool_use')
      .map(({ id, name, input }): StoredCall => ({ id: String(id), name: String(name), input, entry, started: false }));
    for (const call of calls) this.#byId.set(call.id, [...(this.#byId.get(call.id) ?? []), call]);
    for (const block of blocks) {
      const call = block.type === 'tool_result' ? this.latest(block.tool_use_id) : undefined;
      if (call) call.result = { content: block.content };
    }
    if (event.sidechain) return;

    const [attachment, { isAsync, backgroundTaskId }] = [fieldsOf(entry.attachment), fieldsOf(entry.toolUseResult)];
    if (event.promptOf) this.#begin({ uuid: String(entry.uuid), promptOf: event.promptOf });
    else if (attachment.type === 'structured_output') [this.answered, this.structuredOutput] = [true, attachment.data];
    else if (entry.type === 'user') {
      this.answered = this.endsInResponse = false;
      this.hasBackgroundWork ||= isAsync === true || backgroundTaskId !== undefined;
    } else if (event.type === 'llm_response' && model !== '<synthetic>') {
      if (id !== this.#responseId || this.responses === 0)
        [this.#responseId, this.responses, this.response, this.calls] = [id, this.responses + 1, [], []];
      this.endsInResponse = true;
      this.response.push(record);
      this.calls.push(...calls);
      this.answered = this.calls.length === 0 && !UNFINISHED.includes(stopReason);
    }
  }
}
