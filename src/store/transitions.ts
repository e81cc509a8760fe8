import type { Batch } from '../model/batch.js';
import type { Effect } from '../model/effects.js';
import type { Expectation } from '../model/fields.js';
import type { OfferReason } from '../model/own-events.js';
import type { StoredWait, TurnStatus } from '../model/turn-events.js';
import type { Permit, PoolCopy } from './permits.js';

// The request and the answer of each script that stands on lua/lib/transaction.lua. Its header says what they mean.

/** Text that Lua copies into an event or a field without parsing it. */
type Json = string;
type Nothing = Record<never, never>;

/** What shows that a write is the holder's, and its place among the holder's writes. See lua/lib/fence.lua. */
export interface LeaseProof {
  fence: number;
  acked: number;
  number: number;
}

/** See lua/lib/grant.lua. */
export interface Grant {
  reason: OfferReason | 'acquire';
  fence: number;
  ownerVersion: number;
  incarnation: string;
  lastSeq: number;
  cancelSeq: number;
  strikes: number;
  fromHost?: string;
  note?: string;
  trace?: string;
  /** Set when the lease has been written under before. */
  lastWrite?: number;
  /** Set for a host that runs turns. */
  turn?: TurnGrant;
}

/** How the turn at hand stands. See lua/claim.lua. */
export interface TurnGrant {
  open?: number;
  from: number;
  /** The open turn's input, or where to look for the next. */
  first: number;
  inputSeq: number;
  settled?: string;
  failures: number;
  strikes: number;
  spent?: true;
  /** A budget may be over it. */
  budgeted?: true;
  /** The claim admits no step. */
  overBudget?: true;
  batches?: string[];
}

/** What Redis says of a lease that it was asked to renew. */
export interface Renewed {
  cancelSeq?: number;
  stopSeq?: number;
  lastWrite?: number;
  due?: true;
  lost?: string;
  holder?: string;
}

/** See lua/claim.lua. */
export interface ClaimTerms {
  host: string;
  pool?: string;
  ttlMs: number;
  maxAttempts: number;
  maxCrashes: number;
  availableMs: number;
  agent?: boolean;
}

export interface Taken {
  sid: string;
  grant: Grant;
}

/** See lua/lib/spawn.lua. */
export interface PlannedChild {
  name: string;
  nonce: string;
  created: Batch;
  input?: Batch;
  from: Json;
  spawned: Batch;
}

export interface DelegationLimits {
  depth: number;
  width: number;
}

/** How a handoff stands: committed, pending, or with neither ended as the log says. */
export interface HandoffState {
  ownerVersion?: number;
  pendingMs?: number;
  offered?: boolean;
}

/** Why retention leaves a session alone. See lua/lib/retention.lua. */
export type Obstacle =
  | 'gone'
  | 'held'
  | 'not_idle'
  | 'not_archived'
  | 'leased'
  | 'locked'
  | 'open_question'
  | 'open_turn'
  | 'budget'
  | 'timer'
  | 'live_descendant'
  | 'offered'
  | 'sub_session';

/** See lua/rewrite.lua. */
export interface BegunRewrite {
  incarnation: string;
  lastSeq: number;
  server: string;
  draft: string;
}

interface Transitions {
  abort: { request: { lock: string; reason: string; details?: Json }; answer: { unlocked?: boolean } };
  acquire: {
    request: { host: string; ttlMs: number; pool?: string; actor?: Json; actorKey?: string; trace?: string };
    answer: Grant;
  };
  adopt: { request: { name: string }; answer: Nothing };
  'append-keyed': {
    request: { lease: LeaseProof; batches: Batch[] };
    answer: { appended: Transitions['write']['answer'][] };
  };
  archived: {
    request: {
      incarnation: string;
      firstSeq: number;
      lastSeq: number;
      previous: string;
      chain: string;
      bytes: number;
      lastHead: string;
    };
    answer: { moved?: true; gone?: true };
  };
  cancel: { request: { reason: Json; from: Json; actorKey?: string }; answer: { seq: number } };
  claim: {
    request: ClaimTerms & {
      entry: string;
      others?: string[];
      siblings?: { pool?: string; agent?: boolean }[];
      permit?: Permit;
      more?: number;
    };
    answer: {
      entry: string;
      grant?: Grant;
      more?: Taken[];
      gone?: boolean;
      limited?: true;
      next: string[];
      settings?: PoolCopy;
    };
  };
  commit: { request: { lock: string; prepared: boolean }; answer: HandoffState };
  compacted: {
    request: { incarnation: string; archivedSeq: number; files: number };
    answer: Nothing;
  };
  create: { request: { nonce: string; draft?: boolean }; answer: { incarnation: string } };
  delete: {
    request: { incarnation?: string; idleBefore?: number; createdAt?: number };
    answer: { deleted?: string[]; obstacle?: Obstacle };
  };
  fill: { request: { incarnation?: string; publish?: true }; answer: Nothing };
  freeze: {
    request: {
      idleBefore: number;
      dryRun?: boolean;
      row?: Json;
      incarnation?: string;
      chain?: string;
    };
    answer: { obstacle?: Obstacle };
  };
  install: {
    request: {
      part: number;
      effects: Effect[];
      last: boolean;
      row?: Json;
      unknown?: string[];
      replaces?: { incarnation: string; lastSeq: number };
    };
    answer: { installed?: true };
  };
  inbox: { request: { lease: LeaseProof }; answer: { inputSeq: number } };
  lock: {
    request: {
      lock: string;
      host: string;
      timeoutMs: number;
      plan: Json;
      to: Json;
      prepared: boolean;
      trace?: string;
      lease?: LeaseProof;
      expectedOwnerVersion?: number;
      force?: boolean;
      actorKey?: string;
      names?: string[];
      limits?: DelegationLimits;
    };
    answer: HandoffState & { lock: string; lockSeq: number };
  };
  move: {
    request: { fromPool: string; toPool: string; from: Json; entries: (string | false)[] };
    answer: { moved: number; running: number };
  };
  'pool-copied': { request: { seq: number }; answer: Nothing };
  reap: { request: { availableMs?: number; entries?: string[]; children?: true }; answer: Nothing };
  'recheck-budget': { request: Nothing; answer: Nothing };
  recreate: {
    request: {
      incarnation: string;
      lastSeq: number;
      nonce: string;
      created: Batch;
      later: { batch: Batch; from?: Json }[];
    };
    answer: { deleted?: string };
  };
  release: {
    request: {
      fence: number;
      reason: 'done' | 'drain' | 'error';
      error?: Json;
      maxAttempts?: number;
      overBudget?: boolean;
    };
    answer: Nothing;
  };
  report: { request: { lease: LeaseProof; report: Json; ack: number; failed: boolean }; answer: Nothing };
  rewrite: {
    request: { nonce: string } | (BegunRewrite & { first: string; seq: number; chain: string; files: number });
    answer: Partial<BegunRewrite> & { deleted?: string; behind?: true };
  };
  spawn: { request: { lease: LeaseProof; child: PlannedChild; limits: DelegationLimits }; answer: Nothing };
  'upgrade-sessions': { request: Nothing; answer: Nothing };
  stop: { request: { turn: number; reason: Json; from: Json; actorKey?: string }; answer: { turn?: number } };
  'take-over': { request: ClaimTerms & { entries: string[] }; answer: { taken: Taken[] } };
  timer: {
    request: {
      name: string;
      from: Json;
      actorKey?: string;
      effects?: Json;
      afterMs?: number;
      at?: number;
      pool?: string;
      limit?: number;
    };
    answer: { at?: number; cleared?: true };
  };
  turn: {
    request: {
      lease: LeaseProof;
      turn: number;
      write?: number;
      progress?: boolean;
      starts?: boolean;
      received?: number[];
      index?: { turn: Json; calls: [name: string, call: Json][] };
      call?: { name: string; by: string; after: number; known: boolean };
      suspend?: {
        open: (StoredWait & { afterMs?: number })[];
        close: string[];
        reserve: number[];
        children?: PlannedChild[];
        limits?: DelegationLimits;
        since: number;
        inputSeq?: number;
        overBudget?: true;
      };
      retry?: { afterMs: number };
      finish?: {
        status?: TurnStatus;
        reply?: ({ seq: number } | { offset: number })[];
        error?: Json;
        ack?: number;
        report?: Json;
      };
    };
    /** Empty when the turn had been stopped, and the lease was only released. */
    answer: { firstSeq?: number; at?: number; overBudget?: true };
  };
  write: {
    request: {
      lease?: LeaseProof;
      from?: Json;
      pool?: string;
      actorKey?: string;
      trace?: string;
      expectedSeq?: number;
      seenAt?: number;
      whenBusy?: 'queue' | 'reject' | 'interrupt';
      queue?: { first?: number; inputSeq: number };
      question?: string;
      ack?: number;
      starts?: boolean;
      maxTags?: number;
      expect?: Expectation[];
    };
    /** A receipt from format 1 has no time. */
    answer: { firstSeq: number; lastSeq: number; at?: number; failure?: string };
  };
}

/** Added to an answer that comes from the receipt of an idempotency key. */
export interface Repeat {
  repeated?: true;
  lastWrite?: number;
}

export type Transition = keyof Transitions;
export type RequestOf<Script extends Transition> = Transitions[Script]['request'];
export type AnswerOf<Script extends Transition> = Transitions[Script]['answer'] & Repeat;
