import { AsyncLocalStorage } from 'node:async_hooks';
import { BatonError, type Lease } from '../../index.js';
import type { Mirror } from '../shared/mirror.js';
import type { Journal } from './journal.js';

/** What a model or a tool needs of the turn that it runs in. */
export interface Turn {
  lease: Lease;
  mirror: Mirror<Journal>;
  /** How many turns were stored before it. */
  index: number;
  /** A cancellation after this seq is meant for it. */
  since: number;
  /** The recorded responses that this run has made or been given, by their ids. */
  given: Set<unknown>;
  /** How often this run has made each call. */
  calls: Map<string, number>;
  /** Aborts when the lease is lost, or with `fail`. */
  signal: AbortSignal;
  /** Ends the turn. Throwing is not enough in a tool, whose errors the runner passes to the model. */
  fail(error: unknown): void;
}

/** Agents are defined once and run on many sessions, so their parts find the turn here. */
export const turns = new AsyncLocalStorage<Turn>();

export function currentTurn(): Turn {
  const turn = turns.getStore();
  if (!turn) {
    const message =
      "A recorded model and a journalled tool work only in a turn. Call run inside a LeasedSession's turn().";
    throw new BatonError('INVALID_TRANSITION', message, { reason: 'no_turn' });
  }
  turn.signal.throwIfAborted();
  return turn;
}

/** Reads the journal, and ends the turn if the session has been cancelled. */
export async function readUnlessCancelled<Result>(turn: Turn, look: (journal: Journal) => Result): Promise<Result> {
  const [result, cancelSeq] = await turn.mirror.read((journal) => [look(journal), journal.cancelSeq] as const);
  const { id: session } = turn.lease.session;
  if (cancelSeq > turn.since)
    turn.fail(new BatonError('CANCELLED', `Session ${JSON.stringify(session)} was cancelled.`, { session }));
  turn.signal.throwIfAborted();
  return result;
}
