import { damaged } from '../../archive/segment-reader.js';
import type { SessionRecord } from '../../model/events.js';
import type { Page } from '../../model/lines.js';
import { parseRecord } from '../../model/lines.js';
import type { Log } from './log.js';
/** Parses a page's records, or only those of some types. */
export function parsePage(log: Log, { firstSeq, lines }: Page, types?: string[]): SessionRecord[] {
  const spellings = types?.map((type) => `"type":${JSON.stringify(type)}`);
  const records: SessionRecord[] = [];
  for (const [index, line] of lines.entries()) {
    if (spellings && !spellings.some((spelling) => line.includes(spelling))) continue;
    try {
      const record = parseRecord(line);
      if (!types || types.includes(record.event.type)) records.push(record);
    } catch {
      throw damaged(
        log.runtime.archive.storage,
        `(session ${JSON.stringify(log.ref.id)})`,
        firstSeq + index,
        'is not JSON',
      );
    }
  }
  return records;
}

/** A page without its streamed deltas, which are most of the lines of a turn that streams. It is only for parsing. */
export function withoutDeltas(page: Page): Page {
  const isDelta = (line: string): boolean =>
    line.startsWith('{"type":"baton.delta"', line.indexOf('"event":') + '"event":'.length);
  return { ...page, lines: page.lines.filter((line) => !isDelta(line)) };
}
