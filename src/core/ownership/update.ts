import { encodeBatch } from '../../model/batch.js';
import type { SessionEvent } from '../../model/events.js';
import { readFields } from '../log/info.js';
import type { Appended } from '../log/write.js';
import { type Conditions, type Tenure, withAck } from './tenure.js';

/**
 * Writes the batch that `decide` makes of a field of the record. It takes its turn among the lease's writes, so it
 * reads all earlier ones, and no later one comes between. After `progress`, earlier crashes no longer count against
 * the session.
 */
export function update(
  tenure: Tenure,
  field: string,
  decide: (stored: string | undefined) => SessionEvent[],
  { ack, expectedSeq, idempotencyKey, progress = true }: Omit<Conditions, 'expect'> & { progress?: boolean },
): Promise<Appended> {
  const { runtime, ref, grant } = tenure;
  const write = async (lease: object): Promise<Appended> => {
    const events = decide((await readFields(tenure, [field]))[field]);
    const batch = encodeBatch(withAck(events, ack), runtime.rules);
    if (progress && grant.strikes > 0) batch.effects.push(['clear', 'strikes']);
    return runtime.store.run('write', ref, { lease, ack, expectedSeq }, { batch, idempotencyKey, keyScope: field });
  };
  return tenure.inTurn(write, idempotencyKey !== undefined);
}
