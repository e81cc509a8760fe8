// The world outside Baton. An effect is written down by the process that has it, whatever becomes of the log.
import { setTimeout as sleep } from 'node:timers/promises';
import { attempt, fresh, happened } from './history.mjs';
import { random } from './seat.mjs';

/** Runs a step that must not have its effect twice. One that was interrupted is settled without it. */
export async function stepWithEffect(lease, key) {
  const { session, fence } = lease;
  const since = Date.now();
  const act = async () => {
    await happened('effect', session, { key, fence, since });
    await sleep(random.between(0, 200));
    return fresh();
  };
  const step = (work, options) => attempt('step', session, { fence }, () => lease.step(key, work, options));
  return step(act).catch((error) => {
    if (error.code !== 'STEP_INTERRUPTED') throw error;
    return step(fresh, { repeatable: true });
  });
}
