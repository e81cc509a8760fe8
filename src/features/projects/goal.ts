import { z } from 'zod';
import type { SessionEvent, SessionRecord } from '../../model/events.js';
import { validate } from '../../util/validate.js';
import { ATTEMPT_OUTCOMES, GOAL_STATUSES } from './choices.js';
import { textSchema, timeSchema } from './fields.js';

/** One try at a goal. `progress` is where it left the goal. */
export interface GoalAttempt {
  outcome: (typeof ATTEMPT_OUTCOMES)[number];
  note?: string;
  tokens?: number;
  cost?: number;
  progress?: number;
}

/** What a project works towards. */
export interface Goal {
  text: string;
  status: (typeof GOAL_STATUSES)[number];
  /** From 0 to 100. */
  progress: number;
  /** How the last report of progress compares with the one before. */
  trend: 'rising' | 'steady' | 'falling';
  createdAt: string;
  updatedAt: string;
  /** Every attempt, oldest first. */
  journal: (GoalAttempt & { at: string })[];
  totals: { attempts: number; tokens: number; cost: number };
}

/** The parts of a goal to change. */
export type GoalChange = Partial<Pick<Goal, 'text' | 'status' | 'progress'>>;

const goalText = textSchema('a goal', 16_000);
const progress = z.number().min(0).max(100);
const status = z.enum(GOAL_STATUSES);
const changeSchema = z.strictObject({ text: goalText, status, progress }).partial();

const attemptSchema = z.strictObject({
  outcome: z.enum(ATTEMPT_OUTCOMES),
  note: textSchema('a note', 16_000).optional(),
  tokens: z.int().nonnegative().optional(),
  cost: z.number().nonnegative().optional(),
  progress: progress.optional(),
});

/** A goal as a file has it. One that was typed in by hand needs only its text. */
export const storedGoalSchema = z.strictObject({
  text: goalText,
  status: status.default('active'),
  progress: progress.default(0),
  trend: z.enum(['rising', 'steady', 'falling']).default('steady'),
  createdAt: timeSchema.optional(),
  updatedAt: timeSchema.optional(),
  journal: z.array(attemptSchema.extend({ at: timeSchema })).default([]),
});
export type StoredGoal = z.infer<typeof storedGoalSchema>;

type GoalEvent =
  | { type: 'baton.goal_set'; text: string }
  | { type: 'baton.goal_replaced'; goal: StoredGoal }
  | { type: 'baton.goal_changed'; change: GoalChange }
  | { type: 'baton.goal_attempted'; attempt: GoalAttempt }
  | { type: 'baton.goal_cleared' };

/** Begins a new goal, unless the project has this very one. So every host may set it as it starts. */
export function setGoal(text: string): SessionEvent {
  return { type: 'baton.goal_set', text: validate(goalText, text, 'goal') } satisfies GoalEvent;
}

export function replaceGoal(goal: StoredGoal): SessionEvent {
  return { type: 'baton.goal_replaced', goal } satisfies GoalEvent;
}

export function changeGoal(change: GoalChange): SessionEvent {
  return { type: 'baton.goal_changed', change: validate(changeSchema, change, 'change') } satisfies GoalEvent;
}

export function attemptGoal(attempt: GoalAttempt): SessionEvent {
  return { type: 'baton.goal_attempted', attempt: validate(attemptSchema, attempt, 'attempt') } satisfies GoalEvent;
}

export function clearGoal(): SessionEvent {
  return { type: 'baton.goal_cleared' } satisfies GoalEvent;
}

/** A project's goal, folded from its log. */
export class GoalFold {
  #goal: Omit<Goal, 'totals'> | undefined;

  add(record: SessionRecord): void {
    const event = record.event as GoalEvent;
    const { ts } = record;
    switch (event.type) {
      case 'baton.goal_set':
        if (this.#goal?.text !== event.text) this.#begin(storedGoalSchema.parse({ text: event.text }), ts);
        break;
      case 'baton.goal_replaced':
        this.#begin(event.goal, ts);
        break;
      case 'baton.goal_changed':
        this.#change(event.change, ts);
        break;
      case 'baton.goal_attempted':
        this.#goal?.journal.push({ ...event.attempt, at: ts });
        this.#change({ progress: event.attempt.progress }, ts);
        break;
      case 'baton.goal_cleared':
        this.#goal = undefined;
    }
  }

  get exists(): boolean {
    return this.#goal !== undefined;
  }

  get(): Goal | undefined {
    if (!this.#goal) return undefined;
    const journal = this.#goal.journal.map((entry) => ({ ...entry }));
    const sum = (field: 'tokens' | 'cost'): number => journal.reduce((total, entry) => total + (entry[field] ?? 0), 0);
    // Twelve digits leave out the noise of adding binary fractions.
    const cost = Number(sum('cost').toPrecision(12));
    return { ...this.#goal, journal, totals: { attempts: journal.length, tokens: sum('tokens'), cost } };
  }

  #begin({ createdAt, updatedAt, journal, ...goal }: StoredGoal, ts: string): void {
    this.#goal = { ...goal, createdAt: createdAt ?? ts, updatedAt: updatedAt ?? ts, journal: [...journal] };
  }

  #change({ text, status, progress }: GoalChange, ts: string): void {
    const goal = this.#goal;
    if (!goal) return;
    if (progress !== undefined) {
      if (progress === goal.progress) goal.trend = 'steady';
      else goal.trend = progress > goal.progress ? 'rising' : 'falling';
      goal.progress = progress;
    }
    goal.text = text ?? goal.text;
    goal.status = status ?? goal.status;
    goal.updatedAt = ts;
  }
}
