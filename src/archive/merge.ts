import type { Watermark } from '../model/lines.js';
import { nextChain, unseal } from './chain.js';
import type { Piece, SessionFolder } from './folder.js';
import { linkOf, type Segment, segmentOf } from './layout.js';
import { damaged, readSegment } from './segment-reader.js';

const MAX_MERGED_BYTES = 32 * 1024 * 1024;

type Sized = Piece & { bytes: number };

/**
 * Merges a branch's segments into few, and resolves how many files are gone. It may run twice at once or die at any
 * step, because a file is removed only when a larger one that is on disk holds every one of its records.
 * While a session is `busy`, a large file is not rewritten for the sake of a small tail.
 */
export async function mergeSegments(folder: SessionFolder, watermark: Watermark, busy: boolean): Promise<number> {
  const { storage } = folder;
  const segments = await folder.segments();
  const { pieces, missingSeq } = await folder.route(segments, watermark);
  if (missingSeq !== undefined) throw damaged(storage, folder.path, missingSeq, 'is in no file');

  const groups: Sized[][] = [];
  for (const piece of pieces) {
    const sized = { ...piece, bytes: await storage.size(piece.segment.path) };
    const group = groups.at(-1);
    if (group && bytesOf(group) + sized.bytes <= MAX_MERGED_BYTES) group.push(sized);
    else groups.push([sized]);
  }

  const kept: Segment[] = [];
  const merged = new Set<Segment>();
  for (const group of groups) {
    while (busy && group.length > 1 && 2 * (group[0] as Sized).bytes > bytesOf(group)) {
      kept.push((group.shift() as Sized).segment);
    }
    kept.push(group.length === 1 ? (group[0] as Sized).segment : await join(folder, group));
    for (const { segment, lastSeq } of group) if (group.length > 1 && lastSeq === segment.lastSeq) merged.add(segment);
  }

  let removed = 0;
  for (const segment of segments) {
    if (kept.some(({ path }) => path === segment.path)) continue;
    if (!merged.has(segment) && !(await isCovered(folder, segment, kept))) continue;
    await storage.remove(segment.path);
    removed++;
  }
  return removed;
}

const bytesOf = (group: Sized[]): number => group.reduce((sum, { bytes }) => sum + bytes, 0);

/** Whether one larger file holds all of the segment. A file of another branch never is. */
async function isCovered(folder: SessionFolder, segment: Segment, kept: Segment[]): Promise<boolean> {
  const larger = kept.find((each) => each.firstSeq <= segment.firstSeq && segment.lastSeq <= each.lastSeq);
  return larger !== undefined && (await folder.chainAt(larger, segment.lastSeq)) === segment.chain;
}

/** Every line is checked on its way, so that damage is not sealed into a new file while its evidence is removed. */
async function join(folder: SessionFolder, group: Piece[]): Promise<Segment> {
  const { storage } = folder;
  const { firstSeq, link } = (group[0] as Piece).segment;
  const last = group.at(-1) as Piece;
  const chain = (await folder.chainAt(last.segment, last.lastSeq)) ?? '';
  const joined = segmentOf(folder.path, { firstSeq, lastSeq: last.lastSeq, link, chain });

  async function* lines(): AsyncGenerator<Buffer> {
    // Only the start of the chain is known in full, so the first line of a later file is taken at its word.
    let head = link === linkOf('') && firstSeq === 1 ? '' : undefined;
    for (const { segment, lastSeq } of group) {
      for await (const page of readSegment(storage, segment, segment.firstSeq, lastSeq)) {
        for (const [index, line] of page.lines.entries()) {
          const sealed = unseal(line);
          if (!sealed || (head !== undefined && nextChain(head, sealed.record) !== sealed.chain)) {
            throw damaged(storage, segment.path, page.firstSeq + index, 'has been edited');
          }
          head = sealed.chain;
        }
        yield Buffer.from(`${page.lines.join('\n')}\n`);
      }
    }
    if (head !== chain) throw damaged(storage, last.segment.path, last.lastSeq, 'has been edited');
  }
  await storage.write(joined.path, lines());
  return joined;
}
