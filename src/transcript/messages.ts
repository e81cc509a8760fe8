import { type Content, isEvent, type SessionEvent, type SessionRecord } from '../model/events.js';
import { isOwnEvent } from '../model/own-events.js';
import { defined, type Fields, fieldsOf } from '../util/objects.js';
import { CallStates } from './call-states.js';
import { isEdit, withEdits } from './edits.js';
import { ROW_GAP } from './import/claude-code.js';
import { callBlock } from './import/format.js';
import { type ClientRecord, clientRecordOf, isReplayed } from './messages/client-record.js';
import { rollBack, turnsRolledBack } from './messages/codex.js';
import type { Horizon } from './messages/horizon.js';
import { isClientPreamble, type LiveEntries, liveEntries, readAgain } from './messages/live.js';
import { type Acknowledgement, acknowledgementIn, inputPlaces } from './messages/order.js';
import { render } from './messages/render.js';
import { isUserMessage } from './messages/results.js';
import { TurnInput } from './messages/turn-input.js';
import { type Entry, openCallsOf, Turns } from './messages/turns.js';
import type { MessageFormat, MessageOptions, Messages, Recovery } from './messages/types.js';

export type {
  AiSdkMessage,
  AiSdkUIMessage,
  AnthropicMessage,
  MessageFormat,
  MessageOptions,
  Messages,
  OpenAIMessage,
  Recovery,
  Repair,
} from './messages/types.js';

const MESSAGE_TYPES = new Set(['user_input', 'llm_response', 'tool_use', 'tool_result']);

/** History is a linked list that is never changed, so a checkpoint is a pointer and a rewind goes back to it. */
interface Link extends Entry {
  previous: Link | undefined;
  /** Where it stands among the seqs, if not at its own. */
  place?: number;
  /** Set where a client's own records say whether the event is live. */
  client?: ClientRecord;
}

/** A compaction's message, in the form of Anthropic, OpenAI or the AI SDK, as the event that would have made it. */
export function eventOf(message: Fields & { role: string; content: Content }): SessionEvent {
  const { role, content, tool_calls: calls } = message;
  if (role === 'tool' && 'tool_call_id' in message)
    return { type: 'tool_result', id: String(message.tool_call_id), content };
  if (role !== 'assistant') return { type: 'user_input', content };
  if (!Array.isArray(calls)) return { type: 'llm_response', content };
  const blocks = calls.map(fieldsOf).map((call) => {
    const { name, arguments: input } = fieldsOf(call.function);
    return callBlock(call.id, name, input);
  });
  const said = typeof content === 'string' ? [{ type: 'text', text: content }] : content;
  return { type: 'llm_response', content: [...said, ...blocks] };
}

/** Folds a log into the messages for a model, and into what a new owner must know. */
export class Conversation {
  private head: Link | undefined;
  private readonly checkpoints: { index: number; seq: number; head: Link | undefined }[] = [];
  private readonly acknowledgements: Acknowledgement[] = [];
  private readonly steps = new Map<string, number>();
  private readonly turnSteps = new Map<string, Recovery['steps'][number]>();
  private readonly input: TurnInput;
  private readonly horizon: Horizon | undefined;
  private readonly calls = new CallStates();
  private firstSeq: number | undefined;
  private readonly showsPending: boolean;
  private run: Recovery['run'] = null;
  private partial: boolean;
  private missedCheckpoint = false;
  private missedInput: number | undefined;
  private readonly contextSeq: number;
  /** Whether nothing before the first record given can be live. */
  private closed: boolean;
  private hasClientRecords = false;
  private epoch = 0;
  private ownerVersion = 0;

  /**
   * `partial` says that the records begin at a compaction with messages, or ahead of the one at `contextSeq`, and not at
   * seq 1. With a `horizon` they may begin anywhere, and only `known` can be relied on. `hadTurns` says that a turn
   * had ended before them. A turn is not shown `pending` input.
   */
  constructor(options: {
    partial: boolean;
    pending?: boolean;
    contextSeq?: number;
    hadTurns?: boolean;
    horizon?: Horizon;
  }) {
    this.horizon = options.horizon;
    this.input = new TurnInput(options.hadTurns);
    this.contextSeq = options.contextSeq ?? 0;
    this.closed = !options.partial;
    this.showsPending = options.pending ?? true;
    this.partial = options.partial;
  }

  /** Whether a rewind went to before the first record given, so that the fold must start again from seq 1. */
  get needsEarlier(): boolean {
    return this.missedCheckpoint;
  }

  /** The seq of the earliest input that a turn was given and that lies before the first record, as one queued then does. */
  get needsEarlierInput(): number | undefined {
    return this.missedInput;
  }

  /** Whether Claude's live rows go back past the first record given, as those that a compaction preserved do. */
  get needsEarlierRows(): boolean {
    return !this.closed && this.live().incomplete;
  }

  add(record: SessionRecord): void {
    const { seq, event, ownerVersion, from } = record;
    const progress = this.calls.add(event);
    // A turn goes on where it was, whoever has it.
    const newOwner = ownerVersion !== this.ownerVersion && !this.calls.inTurn;
    const leavesCalls = this.calls.left.length > 0 || event.type === 'baton.calls_left';
    if (newOwner || leavesCalls || event.type.startsWith('in_flight_')) this.epoch++;
    this.ownerVersion = ownerVersion;

    this.firstSeq ??= seq;
    this.placeInput(record);
    this.trackTurnSteps(record);

    const acknowledgement = acknowledgementIn(record);
    if (acknowledgement) this.horizon?.acknowledge(acknowledgement);
    if (this.horizon && isEdit(event)) this.horizon.change(seq, this.responseSeq(event.replaces));
    const client = clientRecordOf(event);
    if (client && this.addClientRecord(record, client, progress)) return;
    if (MESSAGE_TYPES.has(event.type) || event.type === 'tool_call_start' || isEdit(event)) {
      if (event.sidechain !== true && !isClientPreamble(event, client)) this.push(seq, event, from && 'sent', progress);
    } else if (isEvent(event, 'compaction')) {
      if (event.messages) {
        [this.head, this.closed] = [undefined, true];
        this.horizon?.clear(seq);
        // No rewind that this fold follows goes back past it.
        if (seq === this.contextSeq + 1) this.missedInput = undefined;
      }
      for (const message of event.messages ?? []) {
        const isSystem = message.role === 'system' || message.role === 'developer';
        const said = eventOf(message);
        if (!isClientPreamble(said, client)) this.push(seq, said, isSystem ? 'system' : undefined);
      }
    } else if (isEvent(event, 'checkpoint')) {
      if (seq > this.contextSeq) this.checkpoints.push({ index: event.promptIndex, seq, head: this.head });
    } else if (isEvent(event, 'rewound')) {
      if (seq > this.contextSeq) this.rewind(seq, event.toPromptIndex);
      // Claude's next row may name one that this took away.
      if (this.hasClientRecords) this.push(seq, ROW_GAP, undefined);
    } else if (event.type === ROW_GAP.type) this.push(seq, ROW_GAP, undefined);
    else if (event.type === 'retracted') this.retract(seq, event);
    else if (acknowledgement) this.acknowledgements.push(acknowledgement);
    else this.trackWork(record);
  }

  messages<Format extends MessageFormat = 'anthropic'>(options: MessageOptions<Format> = {}): Messages<Format> {
    return render(new Turns(this.entries()), options).answer as Messages<Format>;
  }

  /** The entries that a fold from seq 1 would end with too. The rows of a client are only known all together. */
  known(): Entry[] {
    return this.hasClientRecords || this.horizon?.knownAfter === Infinity ? [] : this.entries(this.horizon?.knownAfter);
  }

  /** Knows of the runs and steps that began in the records given. */
  recovery(): Recovery {
    const steps = [...this.steps].map(([key, seq]) => ({ key, seq })).sort((a, b) => a.seq - b.seq);
    return { run: this.run, calls: openCallsOf(this.entries()), steps: [...steps, ...this.turnSteps.values()] };
  }

  private push(seq: number, event: SessionEvent, origin: Entry['origin'], progress?: Entry['progress']): void {
    // A compaction's messages, which have no progress, are older than the turn that wrote them.
    const turn = progress && this.calls.turn;
    this.head = { seq, event, origin, progress, turn, epoch: this.epoch, previous: this.head };
  }

  /** Says whether the record has been dealt with, by a rule of the program that wrote it. */
  private addClientRecord(
    { seq, event, from }: SessionRecord,
    client: ClientRecord,
    progress: Entry['progress'],
  ): boolean {
    if (isReplayed(client)) {
      this.hasClientRecords = true;
      this.push(seq, event, from && 'sent', progress);
      (this.head as Link).client = client;
      return true;
    }
    if (turnsRolledBack(client) > 0) this.horizon?.change(seq, undefined);
    this.head = rollBack(this.head, turnsRolledBack(client));
    const said = readAgain(client, seq);
    for (const each of said ?? []) this.push(seq, each, undefined);
    return said !== undefined;
  }

  private placeInput(record: SessionRecord): void {
    const { seq, event } = record;
    for (const input of this.input.add(record)) {
      this.head = { ...input, place: seq, epoch: this.epoch, previous: this.head };
      // A checkpoint takes input only outside a turn, and a turn may have begun before these records.
      if (event.type === 'checkpoint') this.horizon?.change(seq, seq);
    }
    const starts = isOwnEvent(event, 'baton.turn_started');
    const given = starts ? event.turn : isOwnEvent(event, 'baton.input_received') ? event.input : Infinity;
    // Input that was queued before the compaction is not part of it.
    if (given < (this.firstSeq ?? 0)) this.missedInput = Math.min(given, this.missedInput ?? given);
  }

  /** Whether the entry is only where an input was logged, which stands elsewhere. */
  private isMoved({ origin, seq }: Entry): boolean {
    return origin === 'sent' && this.input.places(seq);
  }

  private trackTurnSteps({ seq, event }: SessionRecord): void {
    if (isOwnEvent(event, 'baton.turn_step_started')) {
      // A model call is safe to repeat, and needs no decision.
      if (event.kind !== 'model') this.turnSteps.set(event.key, { key: event.key, seq, turn: event.turn });
    } else if (isOwnEvent(event, 'baton.turn_step_finished') || isOwnEvent(event, 'baton.turn_step_failed')) {
      if (this.turnSteps.get(event.key)?.turn === event.turn) this.turnSteps.delete(event.key);
    } else if (isOwnEvent(event, 'baton.turn_ended') && !this.calls.inTurn) this.turnSteps.clear();
  }

  private responseSeq(responseId: unknown): number | undefined {
    let link = this.head;
    while (link && !(link.event.type === 'llm_response' && link.event.responseId === responseId)) link = link.previous;
    return link?.seq;
  }

  private rewind(seq: number, index: number): void {
    const position = this.checkpoints.findLastIndex((checkpoint) => checkpoint.index === index);
    if (index < 0) this.horizon?.clear(seq);
    else this.horizon?.change(seq, this.checkpoints[position]?.seq);
    if (position < 0 && index >= 0) {
      this.missedCheckpoint ||= this.partial;
      return;
    }
    // After a rewind to the start, nothing earlier can matter again.
    if (index < 0) [this.partial, this.missedCheckpoint, this.closed] = [false, false, true];
    const target = this.checkpoints[position];
    this.checkpoints.length = position + 1;
    this.head = target?.head;
    if (this.run?.interrupted && this.run.seq > (target?.seq ?? 0)) this.run = null;
  }

  /**
   * Takes back the last `count` events, or the user's last `inputs` messages with all that followed them. Each message of
   * a compaction counts as one event, and what the compaction replaced never comes back.
   */
  private retract(seq: number, { count, inputs }: SessionEvent): void {
    const counts = inputs === undefined ? ({ type }: SessionEvent) => MESSAGE_TYPES.has(type) : isUserMessage;
    let [left, earliest] = [Number(inputs ?? count), seq];
    for (; left >= 1 && this.head; this.head = this.head.previous) {
      if (counts(this.head.event) && !this.isMoved(this.head)) left--;
      earliest = Math.min(earliest, this.head.place ?? this.head.seq);
    }
    this.horizon?.change(seq, left >= 1 ? undefined : earliest);
  }

  private trackWork({ seq, ts, event }: SessionRecord): void {
    if (isEvent(event, 'in_flight_start')) {
      this.run = defined({ seq, startedAt: ts, context: event.context, interrupted: false });
    } else if (isEvent(event, 'in_flight_end')) {
      this.run = this.run && event.reason === 'interrupted' ? { ...this.run, interrupted: true } : null;
    } else if (isOwnEvent(event, 'baton.step_started')) {
      // Baton's own steps, such as a recorded model call, are safe to repeat and need no decision.
      if (!event.key.startsWith('baton.')) this.steps.set(event.key, seq);
    } else if (isOwnEvent(event, 'baton.step_finished') || isOwnEvent(event, 'baton.step_failed')) {
      this.steps.delete(event.key);
    } else if (isOwnEvent(event, 'baton.steps_undone')) {
      for (const key of event.keys) this.steps.delete(key);
    }
  }

  private live(after = 0): LiveEntries {
    const entries: Link[] = [];
    for (let link = this.head; link; link = link.previous) entries.push(link);
    const placeOf = inputPlaces(this.acknowledgements);
    const placed = withEdits(entries.reverse()).flatMap((entry) => {
      const { seq, origin, place = seq } = entry;
      return this.isMoved(entry) ? [] : [{ entry, place: origin === 'sent' ? placeOf(seq) : place }];
    });
    const inOrder = placed.filter(({ place }) => place > after).sort((a, b) => a.place - b.place);
    return liveEntries(inOrder.map(({ entry }) => entry));
  }

  private entries(after?: number): Entry[] {
    const queued = this.showsPending ? this.input.queued().map((input) => ({ ...input, epoch: this.epoch })) : [];
    return [...this.live(after).entries, ...queued];
  }
}
