import type { Reader } from '../log/log.js';
/** How far the archive is behind Redis. */
export interface ArchiverLag {
  sessions: number;
  bytes: number;
  /** The age of the oldest record that is not yet archived. */
  seconds: number;
}

/** The most sessions of a partition that a measure of lag looks at. */
const LAG_SAMPLE = 1_000;

/** Of one tenant, or without one of all. */
export async function measureLag({ store }: Pick<Reader, 'store'>, tenant?: string): Promise<ArchiverLag> {
  const waiting = (await store.indexes.unarchived(Infinity, LAG_SAMPLE)).filter(
    ({ ref }) => tenant === undefined || ref.tenant === tenant,
  );
  const records = await store.inspect(
    waiting.map(({ ref }) => ref),
    ['unarchivedBytes'],
    { whileUnready: true },
  );
  const now = await store.indexes.now();
  return {
    sessions: waiting.length,
    bytes: records.reduce((sum, { fields }) => sum + (fields?.unarchivedBytes ?? 0), 0),
    seconds: Math.max(0, now - (waiting[0]?.at ?? now)) / 1000,
  };
}
