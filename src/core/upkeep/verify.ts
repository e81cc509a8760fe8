import { readCreation } from '../../archive/branches.js';
import { type ArchiveDamage, readChecked } from '../../archive/check.js';
import { incarnationOf, tenantFolder } from '../../archive/layout.js';
import { MissingFile } from '../../archive/storage.js';
import type { Ref } from '../../store/keys.js';
import { notFound } from '../../store/refusals.js';
import { forEachConcurrently } from '../../util/concurrent.js';
import { hasCode, ignoring } from '../../util/errors.js';
import { eachId } from '../log/list.js';
import type { Log, Reader } from '../log/log.js';
import { type Branch, branchesOf } from './branches.js';

/** The first record of a session that is not as it was written. */
export interface Problem {
  session: string;
  seq: number;
  damage: ArchiveDamage;
  message: string;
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
        damage: (damage.reason as ArchiveDamage | undefined) ?? 'missing',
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
  runtime: Reader,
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
      const ref = store.keys.ref(await readCreation(folder));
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
