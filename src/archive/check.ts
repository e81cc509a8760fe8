import type { Page, Watermark } from '../model/lines.js';
import { BatonError } from '../util/errors.js';
import { nextChain, seqOf, unseal } from './chain.js';
import type { Piece, SessionFolder } from './folder.js';
import { damaged, linesOf } from './segment-reader.js';

/** How a record in the archive differs from what was written. */
export type ArchiveDamage = 'edited' | 'missing' | 'reordered';

const WORDING: Record<ArchiveDamage, string> = {
  edited: 'has been edited',
  missing: 'is missing',
  reordered: 'is out of order',
};

/** Reads a branch from its start, recomputing the hash chain, and throws at the first record that is wrong. */
export async function* readChecked(folder: SessionFolder, watermark: Watermark): AsyncGenerator<Page> {
  const fault = (path: string, seq: number, reason: ArchiveDamage): BatonError => {
    const { code, message, path: file } = damaged(folder.storage, path, seq, WORDING[reason]);
    return new BatonError(code, message, { path: file, seq, reason });
  };
  const { pieces, missingSeq = Infinity } = await folder.route(await folder.segments(), watermark);
  let next = 1;
  let head = '';
  for (const piece of pieces.filter(({ lastSeq }) => lastSeq < missingSeq)) {
    const { segment, lastSeq } = piece;
    for await (const all of linesOf(folder.storage, segment.path)) {
      const lines = lastSeq < segment.lastSeq ? all.slice(0, Math.max(0, lastSeq - next + 1)) : all;
      const firstSeq = next;
      for (const line of lines) {
        const sealed = unseal(line);
        if (!sealed || next > lastSeq || nextChain(head, sealed.record) !== sealed.chain) {
          throw fault(segment.path, next, await diagnose(folder, piece, line, next));
        }
        head = sealed.chain;
        next++;
      }
      if (lines.length > 0) yield { firstSeq, lines };
    }
    if (next <= lastSeq) throw fault(segment.path, next, 'missing');
    // Someone has edited a line and computed the later ones anew. Only the file's name shows it.
    if (lastSeq === segment.lastSeq && head !== segment.chain) throw fault(segment.path, segment.firstSeq, 'edited');
  }
  if (next <= watermark.seq) throw fault(folder.path, next, 'missing');
  if (head !== watermark.chain) throw fault(folder.path, 1, 'edited');
}

async function diagnose(
  folder: SessionFolder,
  { segment }: Piece,
  line: string,
  expected: number,
): Promise<ArchiveDamage> {
  const found = seqOf(line);
  if (found === expected || !(found >= segment.firstSeq && found <= segment.lastSeq)) return 'edited';
  if (found < expected) return 'reordered';
  for await (const lines of linesOf(folder.storage, segment.path)) {
    if (lines.some((each) => seqOf(each) === expected)) return 'reordered';
  }
  return 'missing';
}
