import type { Checkpoint, KnownEvent, SessionRecord } from '../../src/index.js';
import { CallStates } from '../../src/transcript/call-states.js';
import { type Call, type CallProgress, callIn, OpenCalls, type Report } from '../../src/transcript/calls.js';
import { type Fields, fieldsOf, stringOf } from '../../src/util/objects.js';
import { actorName, type Note, noteOf } from './notes.js';

type Body =
  | { kind: 'user' | 'assistant'; content: unknown }
  | { kind: 'aside'; label: string; content: unknown }
  | {
      kind: 'call';
      name: string;
      input: unknown;
      result?: Result;
      durationMs?: number;
      interrupted?: boolean;
      state?: CallProgress['state'];
    }
  | ({ kind: 'note' } & Note);

interface Result {
  seq: number;
  content: unknown;
  isError: boolean;
  denied: boolean;
}

/** One thing to read. A row that changes is replaced, so that an unchanged one need not be drawn again. */
export type Row = Body & { seq: number; ts: string; speaker?: string; undone?: boolean };

/** Folds a log into rows, with each tool call and its result as one. Rows are only ever added at the end. */
export class Conversation {
  readonly rows: Row[] = [];
  /** Without those that a rewind undid. */
  readonly checkpoints: Checkpoint[] = [];
  readonly #open = new OpenCalls();
  readonly #states = new CallStates();
  /** The rows of turns' calls that have no result. */
  readonly #rowOfProgress = new Map<CallProgress, number>();
  readonly #rowOfCall = new Map<Call, number>();
  /** By a call's id, its latest row. */
  readonly #rowOfId = new Map<string, number>();
  /** By a result's seq, the row of its call. */
  readonly #rowOfResult = new Map<number, number>();

  add(record: SessionRecord): void {
    const reported = this.#states.add(record.event);
    this.#addRows(record);
    for (const call of reported) if (call.state) this.#rowOfProgress.set(call, this.#rowOfId.get(call.id) ?? 0);
    for (const call of this.#states.left) this.#rowOfProgress.set(call, this.#rowOfId.get(call.id) ?? 0);
    for (const [call, index] of this.#rowOfProgress) {
      const row = this.rows[index];
      if (row?.kind === 'call' && row.state !== call.state) this.#change(index, { state: call.state });
      if (!call.state) this.#rowOfProgress.delete(call);
    }
  }

  #addRows(record: SessionRecord): void {
    const event = record.event as KnownEvent;
    const isAside = record.event.sidechain === true;
    const agent = isAside ? 'Sub-agent' : 'Agent';
    if (event.type === 'user_input') {
      const sender = record.from?.actor ? actorName(record.from.actor) : 'User';
      this.#push(record, { kind: 'user', speaker: isAside ? 'To sub-agent' : sender, content: event.content });
    } else if (event.type === 'llm_response') {
      const blocks = typeof event.content === 'string' ? [{ type: 'text', text: event.content }] : event.content;
      for (const block of blocks) this.#block(record, block, agent);
    } else if (event.type === 'tool_use' || event.type === 'tool_call_start')
      this.#call(record, event.type, event, agent);
    else if (event.type === 'tool_result') this.#result(record, event);
    else if (event.type === 'tool_call_end') {
      this.#change(this.#rowOfId.get(event.id), { durationMs: event.durationMs ?? undefined });
    } else if (event.type === 'compaction') {
      this.#push(record, { kind: 'aside', label: 'Compaction', content: event.messages });
    } else if (record.event.type === 'context') {
      this.#push(record, { kind: 'aside', label: 'Context', content: record.event.content });
    } else {
      this.#mark(record, event);
      const note = noteOf(record);
      if (note) this.#push(record, { kind: 'note', ...note });
    }
  }

  /** The row that shows a record, or else the nearest before it. */
  indexOf(seq: number): number {
    const index = this.#rowOfResult.get(seq) ?? this.rows.findIndex((row) => row.seq === seq);
    if (index >= 0) return index;
    const nearest = this.rows.findLastIndex((row) => row.seq < seq);
    return Math.max(0, nearest);
  }

  #push({ seq, ts, event }: SessionRecord, body: Body & Pick<Row, 'speaker'>): number {
    return this.rows.push({ ...body, seq, ts: stringOf(event.ts) ?? ts }) - 1;
  }

  #change(index: number | undefined, change: Partial<Row>): void {
    if (index !== undefined) this.rows[index] = { ...this.rows[index], ...change } as Row;
  }

  #block(record: SessionRecord, block: Fields, speaker: string): void {
    const call = callIn(block);
    if (call) this.#call(record, 'block', call, speaker);
    else if (/thinking|reasoning/.test(block.type as string)) {
      const content = stringOf(block.thinking ?? block.summary ?? block.text);
      if (content) this.#push(record, { kind: 'aside', speaker, label: 'Thinking', content });
    } else if (stringOf(block.text)?.trim() !== '')
      this.#push(record, { kind: 'assistant', speaker, content: [block] });
  }

  #call(record: SessionRecord, as: Report, fields: Fields & { id: string }, speaker: string): void {
    const { call, isNew } = this.#open.report(as, fields, record.seq, 0);
    if (isNew) {
      const index = this.#push(record, { kind: 'call', speaker, name: call.name, input: call.input });
      this.#rowOfCall.set(call, index);
      this.#rowOfId.set(call.id, index);
    } else this.#change(this.#rowOfCall.get(call), { input: call.input, interrupted: false });
  }

  #result(record: SessionRecord, { id, content, isError }: KnownEvent<'tool_result'>): void {
    const result = { seq: record.seq, content, isError: isError === true, denied: record.event.denied === true };
    const call = this.#open.answer(id);
    const index = call && this.#rowOfCall.get(call);
    if (!call || index === undefined) {
      this.#push(record, { kind: 'call', name: stringOf(fieldsOf(record.event).name) ?? id, input: undefined, result });
      return;
    }
    this.#change(index, { result });
    this.#rowOfCall.delete(call);
    this.#rowOfResult.set(record.seq, index);
  }

  /** What an event means for the rows and checkpoints before it. */
  #mark({ seq, ts }: SessionRecord, event: KnownEvent): void {
    const latest = this.checkpoints.at(-1);
    if (event.type === 'checkpoint') {
      this.checkpoints.push({ index: event.promptIndex, preview: event.promptPreview ?? '', ts, seq, fileCount: 0 });
    } else if (event.type === 'file_snapshot' && latest) latest.fileCount += event.files.length;
    else if (event.type === 'rewound') this.#rewind(event.toPromptIndex);
    else if (event.type === 'in_flight_end' && event.reason === 'interrupted') {
      for (const index of this.#rowOfCall.values()) this.#change(index, { interrupted: true });
    }
  }

  #rewind(toIndex: number): void {
    const position = this.checkpoints.findLastIndex(({ index }) => index === toIndex);
    if (position < 0 && toIndex >= 0) return;
    const target = this.checkpoints[position];
    if (target) target.fileCount = 0;
    this.checkpoints.length = position + 1;
    for (let index = this.rows.length - 1; (this.rows[index]?.seq ?? 0) > (target?.seq ?? 0); index--) {
      // Changes of owner and the like stay true.
      if (this.rows[index]?.kind !== 'note') this.#change(index, { undone: true });
    }
  }
}
