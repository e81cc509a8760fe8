import { z } from 'zod';
import { invalid, validate } from '../util/validate.js';
import { nameSchema } from './names.js';

/** A table of states. Any state that is not final may also go to `failed` or `abandoned`. */
export interface Lifecycle {
  name: string;
  initial: string;
  /** Where each state may go. A state that goes nowhere is final. */
  states: Record<string, string[]>;
  /** The states in which a session whose host has died waits for ever. In the others it becomes `failed`. */
  keepOrphansIn?: string[];
  /** How long a pool has to take such a session over. The default is 60,000. */
  orphanAfterMs?: number;
}

/** A lifecycle with every move spelled out, as it is stored. */
export type LifecycleTable = Required<Lifecycle>;

const CODER: Lifecycle = {
  name: 'coder',
  initial: 'created',
  states: {
    created: ['contract_proposed'],
    contract_proposed: ['contract_proposed', 'contract_confirmed'],
    contract_confirmed: ['running'],
    running: ['needs_approval'],
    needs_approval: ['merged'],
    merged: [],
  },
  keepOrphansIn: ['needs_approval'],
};

const EXITS = ['failed', 'abandoned'];

const lifecycleSchema = z.strictObject({
  name: nameSchema,
  initial: nameSchema,
  states: z.record(nameSchema, z.array(nameSchema)),
  keepOrphansIn: z.array(nameSchema).default([]),
  orphanAfterMs: z.int().nonnegative().default(60_000),
});

export function lifecycleTable(lifecycle: Lifecycle | 'coder'): LifecycleTable {
  const table = validate(lifecycleSchema, lifecycle === 'coder' ? CODER : lifecycle, 'lifecycle');
  for (const exit of EXITS) {
    if (table.states[exit]?.length) throw invalid(`lifecycle.states.${exit}`, 'is final, and cannot lead anywhere');
  }
  const moves = Object.entries(table.states).map(([state, next]): [string, string[]] => [
    state,
    next.length === 0 ? [] : [...new Set([...next, ...EXITS])],
  ]);
  const states = Object.fromEntries([...moves, ...EXITS.map((exit) => [exit, []])]) as Record<string, string[]>;
  for (const state of [table.initial, ...table.keepOrphansIn, ...Object.values(states).flat()]) {
    if (!Object.hasOwn(states, state)) throw invalid('lifecycle.states', `"${state}" is named but has no entry`);
  }
  return { ...table, states };
}
