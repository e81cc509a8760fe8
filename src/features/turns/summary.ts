import type { SessionEvent, SessionRecord } from '../../model/events.js';
import { isEvent, isOwnType } from '../../model/events.js';
import type { OwnEvent } from '../../model/own-events.js';
import { isOwnEvent } from '../../model/own-events.js';
import type { TurnError, TurnStatus } from '../../model/turn-events.js';
import { defined } from '../../util/objects.js';
import { isoOf } from '../../util/time.js';

/** What has happened in one turn. Times are ISO 8601, by Redis's clock. */
export interface TurnSummary {
  /** The seq of its input. Input that a `waitFor` took has no turn of its own. */
  id: number;
  status: 'queued' | 'running' | 'waiting' | TurnStatus;
  /** For a retry, the input of the turn that it retries. */
  input: SessionEvent;
  retryOf?: number;
  sentAt: string;
  startedAt?: string;
  endedAt?: string;
  /** Each throw of the handler that was followed by another attempt, and each death of its host. */
  failedAttempts: { at: string; error: TurnError; retryMs?: number }[];
  /** A repeatable step that began without a write is listed once it has ended. */
  steps: {
    key: string;
    kind: 'step' | 'model' | 'tool' | 'append';
    /** The tool's. */
    name?: string;
    /** One that is `interrupted` was cut off, and may have had its effect. */
    status: 'running' | 'finished' | 'denied' | 'failed' | 'interrupted';
    startedAt?: string;
    endedAt?: string;
    /** How many of its attempts failed, and why the last one did. */
    failures: number;
    error?: TurnError;
  }[];
  waits: {
    key: string;
    /** `retry` is the pause before a step's next attempt. The key of a `budget` is the session that has it. */
    kind: 'ask' | 'sleep' | 'input' | 'child' | 'handoff' | 'retry' | 'budget';
    /** One that is `closed` was given up by the handler, or by the end of the turn. */
    status: 'open' | 'finished' | 'expired' | 'closed';
    startedAt: string;
    endedAt?: string;
    deadline?: string;
    question?: { id: string; prompt: string };
    answer?: unknown;
    /** The seq of the input that it took. */
    input?: number;
  }[];
  /** The events that the handler returned. */
  reply: SessionEvent[];
  /** Why it failed or was stopped. */
  error?: TurnError;
}

type Step = TurnSummary['steps'][number];
type Wait = TurnSummary['waits'][number];
type StepEvent = OwnEvent<'baton.turn_step_started' | 'baton.turn_step_finished' | 'baton.turn_step_failed'>;

/** No call of a handler has it. */
const BUDGET_KEY = 'baton.budget';

/** Folds the records of one turn into its summary, but for the reply, which may lie before the turn. */
export class SummaryFold {
  readonly summary: TurnSummary;
  endSeq: number | undefined;
  replySeqs: number[] = [];
  /** Until the turn ends, each event that may become its reply. */
  replyEvents = new Map<number, SessionEvent>();
  readonly #steps = new Map<string, Step>();
  readonly #running = new Set<Step>();
  readonly #waits = new Map<string, Wait>();
  #toolName: string | undefined;

  constructor({ seq, ts, event }: SessionRecord) {
    this.summary = {
      id: seq,
      status: 'queued',
      input: event,
      ...(isOwnEvent(event, 'baton.turn_retried') && { retryOf: event.turn }),
      sentAt: ts,
      failedAttempts: [],
      steps: [],
      waits: [],
      reply: [],
    };
  }

  /** Whether a step's result may still come. */
  get hasCutOffStep(): boolean {
    return this.#running.size > 0;
  }

  add({ seq, ts, event: given }: SessionRecord): void {
    if (isEvent(given, 'tool_use')) this.#toolName = given.name ?? undefined;
    if (!isOwnType(given.type)) this.replyEvents.set(seq, given);
    const event = given as OwnEvent;
    switch (event.type) {
      case 'baton.turn_started':
        Object.assign(this.summary, { status: 'running', startedAt: ts });
        return;
      case 'baton.attempt_failed':
        this.summary.failedAttempts.push(defined({ at: ts, error: event.error, retryMs: event.retryMs }));
        return;
      case 'baton.acquired':
        this.#cutOffSteps();
        this.#endWait(BUDGET_KEY, ts, 'finished');
        return;
      case 'baton.released':
        this.#cutOffSteps();
        if (event.budgetOf !== undefined) this.#openBudgetWait(event.budgetOf, ts);
        return;
      case 'baton.turn_step_started':
      case 'baton.turn_step_finished':
      case 'baton.turn_step_failed':
        if (event.kind === 'handoff') this.#endWait(event.key, ts, 'expired');
        else this.#addStep(event, event.kind, ts);
        return;
      case 'baton.asked':
      case 'baton.wait_opened':
        this.#openWait(event, ts);
        return;
      case 'baton.answered':
        this.#endWait(event.key, ts, 'finished', { answer: event.answer });
        return;
      case 'baton.child_finished':
        this.#endWait(event.key, ts, 'finished');
        return;
      case 'baton.question_expired':
        this.#endWait(event.key, ts, event.closed ? 'closed' : 'expired');
        return;
      case 'baton.wait_ended': {
        const expired = this.#waits.get(event.key)?.kind === 'input' && event.input === undefined;
        this.#endWait(event.key, ts, event.closed ? 'closed' : expired ? 'expired' : 'finished', {
          input: event.input,
        });
        return;
      }
      case 'baton.handoff_committed':
        this.#endWait([...this.#waits.values()].find(({ kind }) => kind === 'handoff')?.key, ts, 'finished');
        return;
      case 'baton.turn_ended':
        this.#end(event, seq, ts);
        return;
    }
  }

  #addStep(event: StepEvent, kind: Step['kind'], ts: string): void {
    let step = this.#steps.get(event.key);
    if (!step) {
      step = { key: event.key, kind, status: 'running', failures: 0 };
      if (kind === 'tool' && event.type === 'baton.turn_step_started' && event.events) step.name = this.#toolName;
      this.#steps.set(event.key, step);
      this.summary.steps.push(step);
    }
    if (event.type === 'baton.turn_step_started') {
      Object.assign(step, { status: 'running', startedAt: step.startedAt ?? ts });
      delete step.endedAt;
      this.#running.add(step);
      return;
    }
    this.#running.delete(step);
    // A late result is logged a second time when it joins the conversation.
    if (step.status === 'finished') return;
    step.endedAt = ts;
    if (event.durationMs !== undefined) step.startedAt ??= isoOf(Date.parse(ts) - event.durationMs);
    if (event.type === 'baton.turn_step_finished') step.status = event.denied ? 'denied' : 'finished';
    else {
      const status = event.mayHaveRun ? 'interrupted' : 'failed';
      Object.assign(step, { status, failures: step.failures + 1, error: event.error });
    }
  }

  #cutOffSteps(): void {
    for (const step of this.#running) step.status = 'interrupted';
  }

  #openWait(event: OwnEvent<'baton.asked' | 'baton.wait_opened'>, ts: string): void {
    const { key, timeoutMs } = event;
    if (key === undefined) return;
    // A handoff is opened again when its host died before it was taken.
    this.#endWait(key, ts, 'closed');
    const asks = event.type === 'baton.asked';
    const at = timeoutMs === undefined ? (asks ? undefined : event.at) : Date.parse(ts) + timeoutMs;
    const wait: Wait = defined({
      key,
      kind: asks ? 'ask' : event.kind,
      status: 'open',
      startedAt: ts,
      deadline: at === undefined ? undefined : isoOf(at),
      question: asks ? { id: event.id, prompt: event.prompt } : undefined,
    });
    this.#waits.set(key, wait);
    this.summary.waits.push(wait);
  }

  #openBudgetWait(session: string, ts: string): void {
    const wait: Wait = { key: session, kind: 'budget', status: 'open', startedAt: ts };
    this.#waits.set(BUDGET_KEY, wait);
    this.summary.waits.push(wait);
  }

  #endWait(key: string | undefined, ts: string, status: Wait['status'], result: Partial<Wait> = {}): void {
    const wait = key === undefined ? undefined : this.#waits.get(key);
    if (!wait) return;
    Object.assign(wait, { status, endedAt: ts }, defined(result));
    this.#waits.delete(key as string);
  }

  #end({ status, error, reply = [] }: OwnEvent<'baton.turn_ended'>, seq: number, ts: string): void {
    Object.assign(this.summary, defined({ status, endedAt: ts, error }));
    this.#cutOffSteps();
    for (const key of this.#waits.keys()) this.#endWait(key, ts, 'closed');
    [this.endSeq, this.replySeqs] = [seq, reply];
    this.replyEvents = new Map([...this.replyEvents].filter(([each]) => reply.includes(each)));
  }
}
