import type { Partition } from '../../store/keys.js';
import type { Standing } from '../../store/positions.js';
import type { Store } from '../../store/store.js';

/** Takes a position for a note in the journal from each of the partitions. One that awaits a restore gives none. */
export async function takePositions(store: Store, partitions: Partition[]): Promise<Map<Partition, Standing>> {
  let standings = await store.positions.step('advance', partitions);
  if (standings.some(({ ready }) => !ready)) {
    await store.archiveAccess?.rejoin();
    standings = await store.positions.step('advance', partitions);
  }
  return new Map(standings.filter(({ ready }) => ready).map((standing) => [standing.partition, standing]));
}
