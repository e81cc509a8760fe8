import type { SessionRecord } from '../../model/events.js';
import { isOwnType } from '../../model/events.js';
import type { OwnEvent } from '../../model/own-events.js';
import type { StepKind, WaitKind } from '../../model/turn-events.js';

type Ending = OwnEvent<
  | 'baton.turn_step_finished'
  | 'baton.turn_step_failed'
  | 'baton.wait_ended'
  | 'baton.answered'
  | 'baton.question_expired'
  | 'baton.child_finished'
  | 'baton.handoff_committed'
>;

/** What the log says of one key. */
export interface Call {
  key: string;
  kind: StepKind | WaitKind;
  digest?: string;
  /** The events that it has stored for the conversation. */
  records: SessionRecord[];
  /** A tool whose failure ended the turn that this one retries. Its call is logged again when it runs again. */
  retried?: boolean;
  /** A step that has begun, and may have had its effect. */
  started: boolean;
  /** Another process has admitted it under this lease, so it was not cut off. */
  admitted?: true;
  failures: number;
  /** The pause that a step owes before its next attempt. */
  retryMs?: number;
  /** Its wait is in the record. */
  open: boolean;
  /** Its result. */
  ending?: Ending;
  /** The place of its result among the turn's. */
  order: number;
  /** The handler has been given the input that ended it. */
  received: boolean;
}

/** The result of a model or a tool that came late, if the events that hold it for the conversation are still to be stored. */
export function unstoredResultOf({ ending }: Partial<Call> = {}): { result?: unknown } | undefined {
  const isLate = ending?.type === 'baton.turn_step_finished' && ending.late && !ending.events;
  return isLate && ending.kind !== 'step' ? ending : undefined;
}

export function newCall(key: string): Call {
  return { key, kind: 'step', records: [], started: false, failures: 0, open: false, order: 0, received: false };
}

/**
 * Folds the records of a turn, and of the failed turns that it retries, into a result for each key. Results are ordered
 * as the first run got them, so that a race keeps its winner: a step's where it was logged, and a wait's at the start
 * of the next lease, since a run never sees a wait end.
 */
export class Journal {
  readonly calls = new Map<string, Call>();
  /** How many calls the turn has beside those that were loaded. */
  omitted = 0;
  /** Where each of Baton's own events is in the log. */
  readonly seqOf = new WeakMap<object, number>();
  /** Where the first of its turns began. */
  startSeq: number | undefined;
  /** The waits that ended since the lease before this one. */
  news: Call[] = [];
  readonly #turns: Set<number>;
  #ended: [Call, Ending, SessionRecord[]?][] = [];
  #recent: SessionRecord[] = [];
  #handoff: Call | undefined;
  #order = 0;

  constructor(turns: number[]) {
    this.#turns = new Set(turns);
  }

  add(record: SessionRecord): void {
    if (!isOwnType(record.event.type)) {
      this.#recent.push(record);
      return;
    }
    const recent = this.#recent;
    this.#recent = [];
    const event = record.event as OwnEvent;
    this.seqOf.set(event, record.seq);
    if (event.type === 'baton.acquired') this.#beginLease();
    else if (event.type === 'baton.handoff_unlocked') this.#handoff = undefined;
    else if (event.type === 'baton.handoff_committed' && this.#handoff) this.#ended.push([this.#handoff, event]);
    else if ('turn' in event && this.#turns.has(event.turn ?? 0)) this.#addOwn(event, record.seq, recent);
  }

  #addOwn(event: OwnEvent, seq: number, recent: SessionRecord[]): void {
    if (event.type === 'baton.turn_started') this.startSeq ??= seq;
    if (event.type === 'baton.turn_ended') this.#keepForRetry(event.error?.key);
    if (!('key' in event) || event.key === undefined) return;
    const call = this.calls.get(event.key) ?? newCall(event.key);
    this.calls.set(event.key, call);
    if (event.type === 'baton.input_received') call.received = true;
    const records = 'events' in event && event.events ? recent.slice(-event.events) : [];
    // Like a wait's, a late result counts from the next lease on: the run under way has not seen it.
    if (event.type === 'baton.turn_step_finished' && event.late) this.#ended.push([call, event, records]);
    else if (event.type === 'baton.turn_step_finished' && unstoredResultOf(call))
      Object.assign(call, { ending: event, records: [...call.records, ...records] });
    if (call.ending || 'late' in event) return;
    if (event.type === 'baton.turn_step_started' && event.events) Object.assign(call, { records: [], retried: false });
    call.records.push(...records);

    switch (event.type) {
      case 'baton.turn_step_started':
        Object.assign(call, { kind: event.kind, digest: event.digest, started: true });
        return;
      case 'baton.turn_step_finished':
        this.#settle(call, event);
        return;
      case 'baton.turn_step_failed':
        Object.assign(call, {
          kind: event.kind,
          digest: event.digest,
          started: event.mayHaveRun === true,
          retryMs: event.retryMs,
        });
        if (!event.outage) call.failures++;
        if (event.retryMs === undefined) this.#settle(call, event);
        return;
      case 'baton.asked':
        Object.assign(call, { kind: 'ask', digest: event.digest, open: true });
        return;
      case 'baton.wait_opened':
        if (event.kind !== 'retry') Object.assign(call, { kind: event.kind, digest: event.digest });
        if (event.kind === 'handoff') this.#handoff = call;
        else call.open = true;
        return;
      case 'baton.wait_ended':
      case 'baton.answered':
      case 'baton.question_expired':
      case 'baton.child_finished':
        call.open = false;
        if ('closed' in event) return;
        if (call.retryMs === undefined) this.#ended.push([call, event]);
        call.retryMs = undefined;
        return;
    }
  }

  #settle(call: Call, ending: Ending): void {
    Object.assign(call, { ending, order: ++this.#order, retryMs: undefined });
    if ('kind' in ending) Object.assign(call, { kind: ending.kind, digest: ending.digest });
  }

  #beginLease(): void {
    for (const [call, ending, records = []] of this.#ended) {
      if (call.ending) continue;
      call.records.push(...records);
      this.#settle(call, ending);
    }
    this.news = this.#ended.map(([call]) => call);
    [this.#ended, this.#handoff] = [[], undefined];
  }

  /**
   * A retry keeps the results that the failed turn acted on. The step whose failure ended it runs again, unless it may
   * have had its effect. A failure that the handler caught and went on from stays, or the retry would take another way.
   */
  #keepForRetry(failedKey: string | undefined): void {
    this.#ended = this.#ended.filter(
      ([, ending]) =>
        ending.type === 'baton.answered' ||
        ending.type === 'baton.turn_step_finished' ||
        (ending.type === 'baton.child_finished' && ending.report.outcome !== 'failed'),
    );
    for (const call of this.calls.values()) {
      const { ending } = call;
      const fatal = ending?.type === 'baton.turn_step_failed' && (call.key === failedKey || call.order === this.#order);
      const unreceived = ending?.type === 'baton.wait_ended' && ending.input !== undefined && !call.received;
      if (fatal || unreceived) call.ending = undefined;
      if (fatal) call.records = call.records.filter(({ event }) => event.type !== 'tool_result');
      call.retried ||= fatal;
      Object.assign(call, { open: false, failures: 0, retryMs: undefined });
    }
  }
}
