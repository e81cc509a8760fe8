import { createHash } from 'node:crypto';
import { z } from 'zod';
import type { Log, Writer } from '../../core/log/log.js';
import { checkValue, readValues, valueEvent } from '../../core/log/values.js';
import { writeFree } from '../../core/log/write.js';
import { type WriteOptions, writeSchema } from '../../core/options.js';
import type { LeaseAppendOptions } from '../../core/ownership/append-options.js';
import { leaseAppendSchema } from '../../core/ownership/append-options.js';
import type { Tenure } from '../../core/ownership/tenure.js';
import { update } from '../../core/ownership/update.js';
import { checkEvents } from '../../model/batch.js';
import type { NewEvent, SessionEvent } from '../../model/events.js';
import { stringOf } from '../../util/objects.js';
import { validate } from '../../util/validate.js';
import { describePlan, type Plan, type PlanCursor, type PlanState, planCursorSchema, planStateSchema } from './plan.js';

/** The parts of a plan to write. One that is left out stays as it is, and null removes it. */
export interface PlanChange {
  markdown?: string;
  state?: PlanState | null;
  cursor?: PlanCursor | null;
  /** Marks this cursor as older than the text, as when both are copied from elsewhere. */
  cursorStale?: boolean;
}

/** What to store in the same batch as a change of plan. */
export interface PlanWriteOptions extends LeaseAppendOptions {
  /** Appends these events in the same batch. */
  events?: NewEvent | readonly NewEvent[];
}

/** The names of a plan's values. The hash is apart, so that writing a cursor does not read the text. */
export const PLAN_VALUES = {
  markdown: 'baton.plan.markdown',
  hash: 'baton.plan.hash',
  state: 'baton.plan.state',
  cursor: 'baton.plan.cursor',
};

/** A cursor, and the hash of the text that it was written for. */
type StoredCursor = { cursor: PlanCursor; hash?: string };

const changeSchema = z
  .strictObject({
    markdown: z.string().optional(),
    state: planStateSchema.nullish(),
    cursor: planCursorSchema.nullish(),
    cursorStale: z.boolean().optional(),
  })
  .refine(
    ({ markdown, state, cursor }) => [markdown, state, cursor].some((part) => part !== undefined),
    'give markdown, state or cursor',
  );
const optionsSchema = leaseAppendSchema.extend({ events: z.unknown().optional() });

function eventsOf(
  { markdown, state, cursor, cursorStale }: PlanChange,
  currentHash: string | undefined,
): SessionEvent[] {
  const hash = markdown === undefined ? currentHash : createHash('sha256').update(markdown).digest('hex');
  const events: SessionEvent[] = [];
  if (markdown !== undefined)
    events.push(valueEvent(PLAN_VALUES.markdown, markdown), valueEvent(PLAN_VALUES.hash, hash));
  if (state !== undefined) events.push(valueEvent(PLAN_VALUES.state, state ?? undefined));
  if (cursor !== undefined) {
    const stored: StoredCursor | undefined = cursor ? { cursor, hash: cursorStale ? '' : hash } : undefined;
    events.push(valueEvent(PLAN_VALUES.cursor, stored));
  }
  return events;
}

const deletions = (): SessionEvent[] => Object.values(PLAN_VALUES).map((name) => valueEvent(name, undefined));

/** Writes a session's plan. Each call is one fenced batch. */
export class PlanWriter {
  readonly #tenure: Tenure;

  /** @internal */
  constructor(tenure: Tenure) {
    this.#tenure = tenure;
  }

  /** Writes any part alone, or several at once. */
  async write(change: PlanChange, options: PlanWriteOptions = {}): Promise<void> {
    const checked = validate(changeSchema, change, 'plan');
    const { events, values = {}, ...conditions } = validate(optionsSchema, options, 'options');
    const also = events === undefined ? [] : checkEvents(events);
    for (const [name, value] of Object.entries(values)) also.push(checkValue(name, value));
    const decide = (hash: unknown): SessionEvent[] => [...also, ...eventsOf(checked, stringOf(hash))];
    await update(this.#tenure, `value:${PLAN_VALUES.hash}`, decide, conditions);
  }

  /** Removes the plan, and succeeds when there is none. */
  async delete(options: WriteOptions = {}): Promise<void> {
    await this.#tenure.write(deletions(), validate(writeSchema, options, 'options'));
  }
}

/** Writes a plan's text with any other parts, or deletes it, while nobody holds the session. Its offers stand. */
export async function replacePlan(log: Log<Writer>, plan: (PlanChange & { markdown: string }) | null): Promise<void> {
  await writeFree(log, plan ? eventsOf(plan, undefined) : deletions());
}

export async function readPlan(log: Log): Promise<Plan | undefined> {
  const values = await readValues(log, Object.values(PLAN_VALUES));
  if (values.every((value) => value === undefined)) return undefined;
  const [markdown = '', hash, state, stored] = values as [string?, string?, PlanState?, StoredCursor?];
  return describePlan({
    markdown,
    ...(state && { state }),
    ...(stored && { cursor: stored.cursor }),
    cursorStale: stored !== undefined && stored.hash !== hash,
  });
}
