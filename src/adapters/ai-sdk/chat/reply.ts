import type { KnownEvent, OwnEvent, SessionRecord, TurnError } from '../../../index.js';
import { isEvent } from '../../../index.js';
import { fieldsOf, stringOf } from '../../../util/objects.js';
import { asBlocks } from '../../shared/content.js';
import { IS_VERSION_6 } from '../version.js';
import { blockChunks, type Chunk, resultChunk, withoutRunning } from './chunks.js';

/** The client stops at an error. A page that sees this one resumes, which gives it the reply from its start. */
export const RESUME: Chunk = { type: 'error', errorText: 'RESUME: The answer was cut off. Resume it, or reload.' };

const FINISH_REASONS = new Set<unknown>(['stop', 'length', 'content-filter', 'tool-calls', 'error', 'other']);

/** A question about one of the reply's calls. */
export interface CallQuestion {
  id: string;
  seq: number;
  call: string;
  /** How many steps the reply had then. A call's id alone may come again in every step. */
  step: number;
  isApproval: boolean;
  open: boolean;
  answer?: unknown;
}

/** The id that `messages()` gives to a turn's reply. */
export const replyIdOf = (turn: number): string => `reply-${turn}`;
export const turnOfReply = (id: string): number | undefined => Number(/^reply-(\d{1,15})$/.exec(id)?.[1]) || undefined;
export const isApproved = (answer: unknown): boolean => (fieldsOf(answer).choice ?? answer) === 'approve';

/** Folds the records from a turn's input on into the chunks of its reply. What has not been taken can still be changed. */
export class Reply {
  readonly questions: CallQuestion[] = [];
  /** Once it is `over`, the last chunk has been made. */
  state: 'queued' | 'running' | 'waiting' | 'over' = 'queued';
  readonly #turn: number;
  readonly #describe: (error: TurnError) => string;
  #chunks: Chunk[];
  /** The chunks of the model call under way, whether taken or not. */
  #attempt: Chunk[] = [];
  #attemptKey: string | undefined;
  #attemptTaken = false;
  /** The calls of the last step, and those of any step that have no result. */
  #calls = new Map<unknown, Chunk>();
  readonly #unanswered = new Set<unknown>();
  #steps = 0;
  /** The last step has been begun, and then emptied. */
  #stepIsEmpty = false;
  #finishReason: unknown;

  constructor(turn: number, describe: (error: TurnError) => string) {
    this.#turn = turn;
    this.#describe = describe;
    this.#chunks = [this.#start()];
  }

  /** The text of the model call that a stop cut off. */
  get unfinishedText(): string {
    return this.#attempt.map(({ type, delta }) => (type === 'text-delta' ? delta : '')).join('');
  }

  take(): Chunk[] {
    this.#attemptTaken = this.#attempt.length > 0;
    return this.#chunks.splice(0);
  }

  /** What ends the stream while the turn waits for an answer. */
  pause(): Chunk[] {
    return [{ type: 'finish-step' }, { type: 'finish', finishReason: 'tool-calls' }];
  }

  add({ seq, event: given, from }: SessionRecord): void {
    if (this.state === 'over') return;
    const event = given as OwnEvent;
    const isOurs = given.turn === this.#turn;
    if (event.type === 'baton.turn_ended' && isOurs) this.#end(event);
    else if (event.type === 'baton.input_received' && event.input === this.#turn) this.#end({ status: 'completed' });
    else if (event.type === 'baton.turn_started' && isOurs) this.state = 'running';
    else if (this.state === 'queued' || given.sidechain) return;
    else if (isEvent(given, 'llm_response')) this.#addResponse(given, seq);
    else if (isEvent(given, 'tool_use')) this.#changeInput(given.id, given.input, given.edited === true);
    else if (isEvent(given, 'tool_result') && !from) this.#addChunk(resultChunk(given));
    else this.#addOwn(event, seq);
  }

  #addOwn(event: OwnEvent, seq: number): void {
    switch (event.type) {
      case 'baton.delta':
        if (event.turn === this.#turn) for (const delta of event.deltas) this.#addDelta(event.key, delta);
        return;
      case 'baton.turn_step_failed':
        if (event.key === this.#attemptKey) this.#abandon();
        return;
      case 'baton.acquired':
        this.#abandon();
        this.state = 'running';
        return;
      case 'baton.released':
        if (event.reason === 'waiting' && this.questions.some(({ open }) => open)) this.state = 'waiting';
        return;
      case 'baton.asked':
        this.#ask(event, seq);
        return;
      case 'baton.answered':
      case 'baton.question_expired':
        this.#close(event.question, fieldsOf(event).answer);
        return;
    }
  }

  #start(): Chunk {
    return { type: 'start', messageId: replyIdOf(this.#turn) };
  }

  #beginStep(): void {
    if (!this.#stepIsEmpty) {
      this.#chunks.push(...(this.#steps++ > 0 ? [{ type: 'finish-step' }] : []), { type: 'start-step' });
    }
    this.#stepIsEmpty = false;
    this.#calls = new Map();
  }

  #addDelta(key: string, delta: unknown): void {
    const chunk = fieldsOf(delta) as Chunk;
    if (chunk.preliminary) this.#addChunk(chunk);
    // A handler of one's own may stream anything, and its responses are then shown whole.
    if (!/^(text|reasoning|tool-input)-/.test(chunk.type)) return;
    if (this.#attemptKey === undefined) this.#beginStep();
    this.#attemptKey = key;
    this.#attempt.push(chunk);
    this.#chunks.push(chunk);
  }

  /** Ends the model call under way, and says whether the page has any of it. Otherwise it never gets any. */
  #endAttempt(): boolean {
    const taken = this.#attemptTaken;
    const dropped = new Set(taken ? [] : this.#attempt);
    this.#chunks = dropped.size > 0 ? this.#chunks.filter((chunk) => !dropped.has(chunk)) : this.#chunks;
    [this.#attempt, this.#attemptKey, this.#attemptTaken] = [[], undefined, false];
    return taken;
  }

  #abandon(): void {
    if (this.#attemptKey === undefined) return;
    this.#stepIsEmpty = true;
    if (!this.#endAttempt()) return;
    // Only the client of version 7 can be told to forget a step.
    this.#chunks.push(IS_VERSION_6 ? RESUME : { type: 'reset-step' });
    if (IS_VERSION_6) this.state = 'over';
  }

  #addResponse({ content, stopReason }: KnownEvent<'llm_response'>, seq: number): void {
    if (this.#attemptKey === undefined) this.#beginStep();
    const withText = !this.#endAttempt();
    const chunks = asBlocks(content).flatMap((block, at) => blockChunks(block, `${seq}-${at}`, withText));
    for (const chunk of chunks) this.#addChunk(chunk);
    this.#finishReason = FINISH_REASONS.has(stopReason) ? stopReason : undefined;
  }

  /** The client fails on the output of a call that it does not have, as a retried turn would give it. */
  #addChunk(chunk: Chunk): void {
    const { type, toolCallId } = chunk;
    if (type === 'tool-input-available') {
      this.#calls.set(toolCallId, chunk);
      this.#unanswered.add(toolCallId);
    } else if (type.startsWith('tool-output-')) {
      if (!this.#unanswered.has(toolCallId)) return;
      if (!chunk.preliminary) this.#unanswered.delete(toolCallId);
    }
    this.#chunks.push(chunk);
  }

  /** A page shows the input that runs, which an edit or a repair may have changed. */
  #changeInput(id: string, input: unknown, changed: boolean): void {
    const call = this.#calls.get(id);
    if (call && changed) this.#addChunk({ ...call, input });
  }

  #ask({ id, call, choices, data }: OwnEvent<'baton.asked'>, seq: number): void {
    if (call === undefined || !this.#calls.has(call)) return;
    const isApproval = choices !== undefined;
    const wasApproved = this.questions.some((each) => each.call === call && each.step === this.#steps);
    this.questions.push({ id, seq, call, step: this.#steps, isApproval, open: true });
    // Were the call to stay as approved, a client that sends approvals by itself would do so for ever.
    if (wasApproved) this.#changeInput(call, this.#calls.get(call)?.input, true);
    if (!isApproval) return;
    const { input } = fieldsOf(data);
    const isRepaired = input !== undefined && JSON.stringify(input) !== JSON.stringify(this.#calls.get(call)?.input);
    this.#changeInput(call, input, isRepaired);
    this.#chunks.push({ type: 'tool-approval-request', approvalId: id, toolCallId: call });
  }

  #close(id: string, answer: unknown): void {
    this.state = 'running';
    const question = this.questions.find((each) => each.id === id);
    if (!question) return;
    Object.assign(question, { open: false, answer });
    const call = this.#calls.get(question.call);
    if (!question.isApproval)
      this.#chunks = this.#chunks.flatMap((each) => (each === call ? withoutRunning(each) : each));
    else if (!IS_VERSION_6) {
      const reason = stringOf(fieldsOf(answer).reason);
      this.#chunks.push({ type: 'tool-approval-response', approvalId: id, approved: isApproved(answer), reason });
    }
  }

  #end({ status, error }: Pick<OwnEvent<'baton.turn_ended'>, 'status' | 'error'>): void {
    if (status === 'stopped') this.#closeAttempt();
    else this.#abandon();
    if (this.state === 'over') return;
    this.state = 'over';
    if (status !== 'completed') {
      const errorText = 'The turn ended before this call had a result.';
      for (const toolCallId of this.#unanswered)
        this.#chunks.push({ type: 'tool-output-error', toolCallId, errorText });
    }
    if (this.#steps > 0) this.#chunks.push({ type: 'finish-step' });
    // A client that sends by itself after a step with results would do so for ever. Only `start` makes it draw again.
    if (this.#calls.size > 0) this.#chunks.push({ type: 'start-step' }, this.#start());
    if (status === 'completed') this.#chunks.push({ type: 'finish', finishReason: this.#finishReason });
    else if (status === 'stopped') this.#chunks.push({ type: 'abort' });
    else this.#chunks.push({ type: 'error', errorText: this.#describe(error ?? { message: 'The turn failed.' }) });
  }

  /** The page keeps what a stopped model had said. */
  #closeAttempt(): void {
    const open = new Map<string, Chunk>();
    for (const { type, id, toolCallId } of this.#attempt) {
      const [kind, phase] = type.split('-');
      if (type === 'tool-input-start') this.#calls.set(toolCallId, { type });
      if (type === 'tool-input-start') this.#unanswered.add(toolCallId);
      else if (phase === 'start') open.set(`${kind} ${id}`, { type: `${kind}-end`, id });
      else if (phase === 'end') open.delete(`${kind} ${id}`);
    }
    this.#chunks.push(...open.values());
  }
}
