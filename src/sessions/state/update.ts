import { encodeBatch } from '../../model/batch.js';
import type { SessionEvent } from '../../model/events.js';
import type { Fields } from '../../model/record.js';
import { readFields } from '../log/info.js';
import type { Appended } from '../log/write.js';
import type { Tenure } from '../ownership/tenure.js';

/**
 * Writes the batch that `decide` makes of a field of the record. It takes its turn among the lease's writes, so it
 * reads all earlier ones, and no later one comes between.
 */
export async function update(
  tenure: Tenure,
  field: string,
  decide: (fields: Fields) => SessionEvent[],
  { ack, idempotencyKey }: { ack?: number; idempotencyKey?: string } = {},
): Promise<void> {
  const { runtime, ref, grant } = tenure;
  const write = async (lease: object): Promise<Appended> => {
    const events = decide(await readFields(tenure, [field]));
    const batch = encodeBatch(
      ack === undefined ? events : [{ type: 'baton.acked', seq: ack }, ...events],
      runtime.rules,
    );
    // This is progress, so earlier crashes no longer count against the session.
    if (grant.strikes > 0) batch.effects.push(['clear', 'strikes']);
    return runtime.store.run<Appended>('write', ref, { lease, ack }, { batch, idempotencyKey, keyScope: field });
  };
  await tenure.inTurn(write, idempotencyKey !== undefined);
}
