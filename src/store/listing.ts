import { unescapeName } from '../model/names.js';
import type { Indexes } from './indexes.js';
/** Which of a tenant's sessions to list: by time of creation, or from just after a position. */
export interface ListingRange {
  tenant: string;
  /** Only those with an open question. */
  waiting?: boolean;
  since?: number;
  until?: number;
  after?: string;
}

const FIRST_STEP = 8;
const MAX_STEP = 256;

/** Where a time stands among positions, which begin with the microsecond of creation in hex. */
const positionAt = (ms: number): string =>
  Math.min(Math.max(0, ms * 1000), 2 ** 52 - 1)
    .toString(16)
    .padStart(13, '0');
export const isPosition = (text: string): boolean => /^[0-9a-f]{13} ./s.test(text);
export const idAt = (position: string): string => unescapeName(position.slice(14));
/** Newest first, in the order of Redis, which compares bytes. */
const newestFirst = (a: string, b: string): number =>
  a.startsWith(b.slice(0, 13)) ? Buffer.compare(Buffer.from(b), Buffer.from(a)) : a < b ? 1 : -1;

/** Merges the partitions' indexes. Only what is newer than the end of every unfinished one is surely in order. */
export async function* positions(
  indexes: Indexes,
  { tenant, waiting = false, since = 0, until, after }: ListingRange,
): AsyncGenerator<string[]> {
  const oldest = positionAt(since);
  let before = after ?? (until === undefined ? undefined : positionAt(until + 1));
  for (let step = FIRST_STEP; ; step = Math.min(2 * step, MAX_STEP)) {
    const found = await indexes.listing({ tenant, waiting }, before, step);
    const [frontier] = found.flatMap((entries) => entries.slice(step - 1)).sort(newestFirst);
    const sorted = found.flat().sort(newestFirst);
    const sure = frontier === undefined ? sorted : sorted.slice(0, sorted.indexOf(frontier) + 1);
    yield sure.filter((position) => position >= oldest);
    if (frontier === undefined || frontier < oldest) return;
    before = frontier;
  }
}
