// Holds the effects that agents had outside Baton against the steps in the log.
import type { Subject } from './evidence.js';
import { mayLose } from './losses.js';
import type { WorkingState } from './state.js';

/** Each effect needs a start of its own, stored under its lease while the step was neither finished nor interrupted. */
export function checkEffects({ calls, run, report, excuse }: Subject, { firstStarts }: WorkingState): void {
  const unused = [...firstStarts];
  for (const { asked, from } of calls.filter(({ kind }) => kind === 'effect')) {
    const index = unused.findIndex(({ key, fence }) => key === asked.key && fence === asked.fence);
    if (index >= 0) unused.splice(index, 1);
    else if (mayLose(run, asked.since, from)) excuse('writes');
    else report(3, `the step ${asked.key} had an effect under the lease ${asked.fence} that the log does not allow`);
  }
}
