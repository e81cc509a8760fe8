import { causesOf, hasCode } from '../../util/errors.js';
import type { Log } from '../log/log.js';

/** Whether a handler threw because a budget kept one of its own steps from starting. A step's stored failure is final, and is not that. */
export function isOverBudget({ ref }: Log, thrown: unknown): boolean {
  const causes = causesOf(thrown);
  return (
    causes.some((cause) => hasCode(cause, 'BUDGET_SPENT') && cause.session === ref.id) &&
    !causes.some(({ final }) => final === true)
  );
}
