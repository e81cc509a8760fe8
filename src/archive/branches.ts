import type { SessionRecord } from '../model/events.js';
import { parseRecord, type Watermark } from '../model/lines.js';
import { isOwnEvent, type OwnEvent } from '../model/own-events.js';
import type { SessionFolder } from './folder.js';
import { linkOf, type Segment } from './layout.js';
import { damaged, readSegment } from './segment-reader.js';
import { againIfReplaced } from './storage.js';

export const endOf = (segment: Segment): Watermark => ({ seq: segment.lastSeq, chain: segment.chain });

async function recordAt(folder: SessionFolder, segment: Segment, seq: number): Promise<SessionRecord> {
  for await (const { lines } of readSegment(folder.storage, segment, seq, seq)) {
    try {
      return parseRecord(lines[0] ?? '');
    } catch {
      break;
    }
  }
  throw damaged(folder.storage, segment.path, seq, 'is not JSON');
}

/** The first event of a folder, which says whose it is. */
export async function creationOf(folder: SessionFolder, segments: Segment[]): Promise<OwnEvent<'baton.created'>> {
  const first = segments.find((segment) => segment.firstSeq === 1);
  const event = first && (await recordAt(folder, first, 1)).event;
  if (!event || !isOwnEvent(event, 'baton.created')) throw damaged(folder.storage, folder.path, 1, 'is missing');
  return event;
}

/** As `creationOf`, from the files that are there now. */
export const readCreation = (folder: SessionFolder): Promise<OwnEvent<'baton.created'>> =>
  againIfReplaced(async () => creationOf(folder, await folder.segments()));

/** The segments that no other carries on from. */
export function tipsOf(segments: Segment[]): Segment[] {
  const links = new Set(segments.map(({ firstSeq, link }) => `${firstSeq - 1} ${link}`));
  return segments.filter(({ lastSeq, chain }) => !links.has(`${lastSeq} ${linkOf(chain)}`));
}

/** The end of the branch that was written last. After a failover, that is the one that went on. */
export async function latestTip(
  folder: SessionFolder,
  segments: Segment[],
): Promise<(Watermark & { branches: number }) | undefined> {
  const tips: Segment[] = [];
  // A racing archiver's shorter copy is no branch, and must not win by a clock that has stepped back.
  for (const tip of tipsOf(segments)) if (!(await folder.passing(segments, tip.lastSeq, tip.chain))) tips.push(tip);
  if (tips.length < 2) return tips[0] && { ...endOf(tips[0]), branches: 1 };
  const dated = await Promise.all(
    tips.map(async (tip) => ({ tip, time: Date.parse((await recordAt(folder, tip, tip.lastSeq)).ts) })),
  );
  const [latest] = dated.sort((a, b) => b.time - a.time || b.tip.lastSeq - a.tip.lastSeq);
  return latest && { ...endOf(latest.tip), branches: tips.length };
}
