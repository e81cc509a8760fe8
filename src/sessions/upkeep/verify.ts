import { creationOf, endOf, tipsOf } from '../../archive/branches.js';
import { nextChain, unseal } from '../../archive/chain.js';
import { type Damage, readChecked } from '../../archive/check.js';
import type { SessionFolder } from '../../archive/folder.js';
import { incarnationOf, type Segment, tenantFolder } from '../../archive/layout.js';
import { MissingFile } from '../../archive/storage.js';
import { forEachConcurrently } from '../../model/concurrent.js';
import { BatonError, hasCode, ignoring } from '../../model/errors.js';
import type { Page } from '../../model/lines.js';
import type { Ref } from '../../store/keys.js';
import { notFound } from '../../store/refusals.js';
import type { Tail } from '../../store/tail.js';
import { readPages } from '../log/cursor.js';
import { eachId } from '../log/list.js';
import type { Log, Runtime } from '../runtime.js';

/** The first record of a session that is not as it was written. */
export interface Problem {
  session: string;
  seq: number;
  damage: Damage;
  message: string;
}

/** Archived records that the session does not have, because a failover took Redis back behind them. */
export interface Branch {
  session: string;
  /** Names it for `readBranch` and `recoverBranch`. */
  branch: string;
  /** Where it parts from the session: 1 when Redis has lost the session altogether. */
  firstSeq: number;
  lastSeq: number;
}

/** What `verify` has checked and found. */
export interface Verified {
  sessions: number;
  /** The archived records whose hash chain was checked. */
  records: number;
  problems: Problem[];
  branches: Branch[];
}

const ATTEMPTS = 3;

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

async function branchesOf(log: Log, folder: SessionFolder, tail: Tail | undefined): Promise<Branch[]> {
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

/** Checks one log into `found`, and resolves its folder. Compaction may change the files meanwhile, so damage must be seen repeatedly. */
async function verifyLog(log: Log, found: Verified): Promise<string | undefined> {
  const { runtime, ref } = log;
  for (let attempt = 1; ; attempt++) {
    const tail = await runtime.store.tail(ref, { after: -1, maxBytes: 0 });
    if (!tail) return undefined;
    const folder = runtime.archive.folder(ref, tail.incarnation);
    if (tail.draft) return folder.path;
    try {
      for await (const _ of readChecked(folder, tail.watermark));
      found.branches.push(...(await branchesOf(log, folder, tail)));
      found.records += tail.watermark.seq;
    } catch (error) {
      const damage = hasCode(error, 'ARCHIVE_DAMAGED') ? error : undefined;
      if (attempt < ATTEMPTS && (damage || error instanceof MissingFile || hasCode(error, 'NOT_FOUND'))) continue;
      if (!damage) throw error;
      found.problems.push({
        session: ref.id,
        seq: damage.seq ?? 1,
        damage: (damage.reason as Damage | undefined) ?? 'missing',
        message: damage.message,
      });
    }
    found.sessions++;
    return folder.path;
  }
}

export async function verifySession(log: Log): Promise<Verified> {
  const found: Verified = { sessions: 0, records: 0, problems: [], branches: [] };
  await verifyLog(log, found);
  if (found.sessions === 0) throw notFound(log.ref.id);
  return found;
}

/** Checks every session of a tenant, and then every folder of its that no session accounts for. */
export async function verifyTenant(
  runtime: Runtime,
  tenant: string,
  onProgress?: (found: Verified) => void,
): Promise<Verified> {
  const { store, archive } = runtime;
  const found: Verified = { sessions: 0, records: 0, problems: [], branches: [] };
  const seen = new Set<string | undefined>();
  const check = async (ref: Ref): Promise<void> => {
    seen.add(await verifyLog({ runtime, ref }, found));
    onProgress?.(found);
  };
  for await (const ids of eachId(runtime, tenant)) {
    await forEachConcurrently(ids, 8, (id) => check(store.keys.session(tenant, id)));
  }
  for (const folder of (await archive.sessionFolders(tenantFolder(tenant))).live) {
    const segments = seen.has(folder.path) ? [] : await folder.segments();
    if (segments.length === 0) continue;
    try {
      const ref = store.keys.ref(await creationOf(folder, segments));
      const tail = await store.tail(ref, { after: -1, maxBytes: 0 }).catch(ignoring('NOT_FOUND'));
      if (tail?.incarnation === incarnationOf(folder.path)) await check(ref);
      else if (!(await folder.isDeleted()))
        found.branches.push(...(await branchesOf({ runtime, ref }, folder, undefined)));
    } catch (error) {
      if (await folder.isDeleted()) continue;
      if (!hasCode(error, 'ARCHIVE_DAMAGED')) throw error;
      found.problems.push({ session: folder.path, seq: error.seq ?? 1, damage: 'missing', message: error.message });
    }
  }
  return found;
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
