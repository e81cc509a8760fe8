import type { SessionRecord } from './events.js';

/** Consecutive records, each a line of JSON that begins `{"seq":N,`. Most readers need parse only some of them. */
export interface Page {
  firstSeq: number;
  lines: string[];
}

/** How far the archive has a session: a seq, and the head of the hash chain there. */
export interface Watermark {
  seq: number;
  chain: string;
}

export function lastSeqOf(page: Page): number {
  return page.firstSeq + page.lines.length - 1;
}

export function parseRecord(line: string): SessionRecord {
  // Rebuilt so that a line of the archive, which also has `chain`, gives the same record as one from Redis.
  const { seq, ts, ownerVersion, from, event } = JSON.parse(line) as SessionRecord;
  return from === undefined ? { seq, ts, ownerVersion, event } : { seq, ts, ownerVersion, from, event };
}
