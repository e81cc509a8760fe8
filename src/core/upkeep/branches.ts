import { creationOf, endOf, tipsOf } from '../../archive/branches.js';
import { nextChain, unseal } from '../../archive/chain.js';
import { readChecked } from '../../archive/check.js';
import type { SessionFolder } from '../../archive/folder.js';
import { incarnationOf, type Segment } from '../../archive/layout.js';
import type { Page } from '../../model/lines.js';
import type { Tail } from '../../store/tail.js';
import { BatonError } from '../../util/errors.js';
import { readPages } from '../log/cursor.js';
import type { Log } from '../log/log.js';

/** Archived records that the session does not have, because a failover took Redis back behind them. */
export interface Branch {
  session: string;
  /** Names it for `readBranch` and `recoverBranch`. */
  branch: string;
  /** Where it parts from the session: 1 when Redis has lost the session altogether. */
  firstSeq: number;
  lastSeq: number;
}

async function* chainsOf(pages: AsyncIterable<Page>): AsyncGenerator<string> {
  let head = '';
  for await (const { lines } of pages) {
    for (const line of lines) {
      head = unseal(line)?.chain ?? nextChain(head, line);
      yield head;
    }
  }
}

/** The first seq at which the branch that ends in `tip` is not the session's, if there is one. */
async function partingSeq(
  folder: SessionFolder,
  tip: Segment,
  session: AsyncIterable<Page> | undefined,
): Promise<number | undefined> {
  if (!session) return 1;
  const own = chainsOf(session);
  let seq = 0;
  try {
    for await (const chain of chainsOf(folder.read(0, endOf(tip)))) {
      seq++;
      if ((await own.next()).value !== chain) return seq;
    }
    return undefined;
  } finally {
    await own.return(undefined);
  }
}

/** The branches in a folder, beside the one that Redis has in `tail`. */
export async function branchesOf(log: Log, folder: SessionFolder, tail: Tail | undefined): Promise<Branch[]> {
  const branches: Branch[] = [];
  const tips = tipsOf(await folder.segments()).filter(({ chain }) => chain !== tail?.watermark.chain);
  const others: Segment[] = [];
  for (const tip of tips.sort((a, b) => b.lastSeq - a.lastSeq)) {
    // A racing archiver may have left a shorter copy of a branch that is already listed.
    const parted = await Promise.all(others.map((other) => partingSeq(folder, tip, folder.read(0, endOf(other)))));
    const firstSeq = parted.includes(undefined)
      ? undefined
      : await partingSeq(folder, tip, tail && readPages(log, 0, tip.lastSeq));
    if (firstSeq === undefined) continue;
    others.push(tip);
    branches.push({
      session: log.ref.id,
      branch: `${incarnationOf(folder.path)}-${tip.chain.slice(0, 8)}`,
      firstSeq,
      lastSeq: tip.lastSeq,
    });
  }
  return branches;
}

/** A branch that `verify` has named, from seq 1. */
export async function* branchPages({ runtime, ref }: Log, branch: string): AsyncGenerator<Page> {
  const [, incarnation, chain = ''] = /^([0-9a-f]{20,})-([0-9a-f]{8})$/.exec(branch) ?? [];
  const folder = incarnation === undefined ? undefined : runtime.archive.folder(ref, incarnation);
  const segments = (await folder?.segments()) ?? [];
  const tip = segments.find((segment) => segment.chain.startsWith(chain));
  if (!folder || !tip || (await creationOf(folder, segments)).id !== ref.id) {
    throw new BatonError(
      'NOT_FOUND',
      `Session ${JSON.stringify(ref.id)} has no branch ${JSON.stringify(branch)}. \`baton verify\` lists them.`,
      { session: ref.id },
    );
  }
  yield* readChecked(folder, endOf(tip));
}
