import { encodeBatch } from '../../model/batch.js';
import type { SessionEvent } from '../../model/events.js';
import type { Field, ValueOf } from '../../model/fields.js';
import type { AnswerOf, LeaseProof } from '../../store/transitions.js';
import { readField } from '../log/info.js';
import type { Appended } from '../log/write.js';
import { type Conditions, type Tenure, withAck } from './tenure.js';

/**
 * Writes the batch that `decide` makes of a field of the record. It takes its place among the lease's writes, so it
 * reads all earlier ones, and no later one comes between. After `progress`, earlier crashes no longer count against
 * the session.
 */
export function update<Name extends Field>(
  tenure: Tenure,
  field: Name,
  decide: (stored: ValueOf<Name>) => SessionEvent[],
  { ack, expectedSeq, idempotencyKey, progress = true }: Omit<Conditions, 'expect'> & { progress?: boolean },
): Promise<Appended> {
  const { runtime, ref, grant } = tenure;
  const write = async (lease: LeaseProof): Promise<AnswerOf<'write'>> => {
    const events = decide(await readField(tenure, field));
    const batch = encodeBatch(withAck(events, ack), runtime.rules);
    if (progress && grant.strikes > 0) batch.effects.push(['clear', 'strikes']);
    return runtime.store.run(
      'write',
      ref,
      { lease, ack, expectedSeq },
      { batch, idempotencyKey, keyScope: { kind: field } },
    );
  };
  return tenure.inOrder(write, idempotencyKey !== undefined);
}
