import type { Status } from '../model/info.js';
import type { Page, Watermark } from '../model/lines.js';

/** Whole batches as Redis holds them, turned into records. */
export interface HotPage extends Page {
  /** The size of the events alone, and the head of the last batch: the archiver hands both back. */
  eventBytes(): number;
  lastHead: string;
}

/** Where a session's records are, at one instant. */
export interface Tail {
  incarnation: string;
  lastSeq: number;
  watermark: Watermark;
  draft: boolean;
  cold: boolean;
  /** The records after the seq asked for, if they are in Redis. It may begin earlier, with their batch. */
  page?: HotPage;
}

/** All that Redis keeps of a cold session: where its files end, and what a listing filters by. */
export type ColdRow = [
  incarnation: string,
  lastSeq: number,
  chain: string,
  project: string,
  status: Status,
  tokenTotal: number,
];

export function tailOfRow(row: string): Tail {
  const [incarnation, lastSeq, chain] = JSON.parse(row) as ColdRow;
  return { incarnation, lastSeq, watermark: { seq: lastSeq, chain }, draft: false, cold: true };
}

/** Reads batches as lua/lib/entry.lua lays them out. The same batch always gives the same bytes. */
export function parseBatches(text: string): HotPage | undefined {
  if (text === '') return undefined;
  const parts = text.split('\n');
  const lines: string[] = [];
  let lastHead = '';
  let headBytes = 0;
  let lastMs = '';
  let ts = '';
  for (let at = 0; at < parts.length; ) {
    lastHead = parts[at++] as string;
    const [first = '', count = '', ms = '', ownerVersion = ''] = lastHead.split(' ', 4);
    const from = lastHead.slice(first.length + count.length + ms.length + ownerVersion.length + 4);
    if (ms !== lastMs) ts = new Date(Number(ms)).toISOString();
    lastMs = ms;
    headBytes += (from ? Buffer.byteLength(lastHead) : lastHead.length) + 2;
    const middle = `,"ts":"${ts}","ownerVersion":${ownerVersion}${from && `,"from":${from}`},"event":`;
    for (let seq = Number(first), end = seq + Number(count); seq < end; seq++) {
      lines.push(`{"seq":${seq}${middle}${parts[at++]}}`);
    }
  }
  return {
    firstSeq: Number.parseInt(text, 10),
    lines,
    lastHead,
    eventBytes: () => Buffer.byteLength(text) + 1 - headBytes,
  };
}
