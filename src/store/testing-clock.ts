import { ignoring } from '../util/errors.js';
import type { Ref } from './keys.js';
import type { Store } from './store.js';
import { ADVANCE } from './testing-scripts.generated.js';

/** See lua/testing/advance.lua. */
export interface AdvanceRequest {
  move?: { times: number[]; ms: number };
  deadHost?: string;
}

export interface SessionState {
  ref: Ref;
  now: number;
  lastSeq: number;
  times: number[];
  holder?: string;
  offeredTo?: string;
}

/** Resolves undefined when the session has been deleted. */
export async function advanceSession(
  store: Store,
  ref: Ref,
  request: AdvanceRequest,
): Promise<SessionState | undefined> {
  const state = await store
    .transact<Omit<SessionState, 'ref'>>({ name: 'advance', source: ADVANCE }, ref, request, {})
    .catch(ignoring('NOT_FOUND'));
  return state && { ...state, ref };
}

/** Does the same to every session of every tenant. */
export async function advanceAll(store: Store, request: AdvanceRequest = {}): Promise<SessionState[]> {
  const states: (SessionState | undefined)[] = [];
  for await (const page of store.indexes.created(store.keys.partitions)) {
    states.push(...(await Promise.all(page.map(({ ref }) => advanceSession(store, ref, request)))));
  }
  return states.filter((state) => state !== undefined);
}
