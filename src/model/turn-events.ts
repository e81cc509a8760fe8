import type { SessionEvent } from './events.js';
import type { Report } from './report.js';

/** Why a step failed, or a turn failed or was stopped. */
export interface TurnError {
  message: string;
  /** Those of the error that was thrown, if it had them. */
  name?: string;
  code?: string;
  status?: number;
  /** The step that threw it. */
  key?: string;
}

/** How a turn ended. */
export type TurnStatus = 'completed' | 'failed' | 'stopped';
export type StepKind = 'step' | 'model' | 'tool' | 'append';
/** `retry` is the pause before a step's next attempt. */
export type WaitKind = 'ask' | 'sleep' | 'input' | 'child' | 'handoff' | 'retry';

/** One call of a turn's handler. */
export type TurnKey = { turn: number; key: string };

type StepFields = TurnKey & {
  kind: StepKind;
  /** A hash of what else its result is bound to. */
  digest?: string;
  /** How many events just before this one are the step's. */
  events?: number;
};

/** The fields of the events of turns and timers. `docs/storage.md` says what they mean. */
export interface TurnFields {
  'baton.turn_started': { turn: number };
  'baton.turn_ended': {
    turn: number;
    status: TurnStatus;
    /** The seqs of the returned events. */
    reply?: number[];
    error?: TurnError;
    /** Other input that shares this outcome. */
    inputs?: number[];
    /** All input up to this seq is acknowledged. */
    ack?: number;
    /** What a sub-session reports, if no other turn follows. */
    report?: Report;
  };
  'baton.turn_retried': { turn: number };
  /** It has no `turn` when the host died before it had opened one. */
  'baton.attempt_failed': { turn?: number; error: TurnError; retryMs?: number };
  'baton.turn_step_started': StepFields;
  'baton.turn_step_finished': StepFields & {
    result?: unknown;
    /** The result is the content of its event, that content parsed, or the event. Without this or `result`, a model's is its event. */
    as?: 'content' | 'json' | 'event';
    denied?: true;
    /** How long its function ran, by its host's clock. A host behind the gateway does not say. */
    durationMs?: number;
    /** It came after its turn had ended, or its host had lost the session. */
    late?: true;
    /** Of a late one: how its turn's nonce begins. After a rollback, `turn` may be another input's seq. */
    nonce?: string;
  };
  'baton.turn_step_failed': Omit<StepFields, 'kind'> & {
    kind: StepKind | 'handoff';
    error: TurnError;
    /** The pause before its next attempt. Without one, this failure is its last. */
    retryMs?: number;
    /** It was cut off, or its result could not be stored. */
    mayHaveRun?: true;
    /** Redis or the archive was the cause, so it does not count as an attempt. */
    outage?: true;
    durationMs?: number;
  };
  'baton.delta': TurnKey & { deltas: unknown[] };
  'baton.wait_opened': TurnKey & {
    kind: Exclude<WaitKind, 'ask'>;
    digest?: string;
    timeoutMs?: number;
    at?: number;
    /** The fields, with `type`, of the input that it waits for. */
    match?: SessionEvent;
    /** The name of the child that it waits for. */
    name?: string;
  };
  /** Without `input` its time has come, or with `closed` the handler no longer waits for it. */
  'baton.wait_ended': TurnKey & { input?: number; closed?: true };
  'baton.input_received': TurnKey & { input: number };
  /** In a fork, which has no turns: one ended here and left calls without a result, of which it never started these. */
  'baton.calls_left': { notRun: string[] };
  'baton.timer_set': { name: string; at: number; pool?: string; event: SessionEvent };
  'baton.timer_cleared': { name: string };
}

/** An open wait as the record holds it. See lua/lib/waits.lua. */
export interface StoredWait {
  key: string;
  kind: WaitKind;
  at?: number;
  /** What ends it: a question's id, a child's escaped name, or an input's type as JSON. */
  ref?: string;
  /** JSON: the question, or the fields to match. */
  details?: string;
}

/** See lua/lib/timers.lua. */
export interface StoredTimer {
  name: string;
  at: number;
  pool?: string;
  /** The seq and the time of its setting. */
  id: string;
}
