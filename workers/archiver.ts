import type { Log } from '../src/core/log/log.js';
import { readMarkers } from '../src/core/upkeep/markers.js';
import { lastSeqOf } from '../src/model/lines.js';
import { BatonError } from '../src/util/errors.js';
import type { Pass } from './pass.js';

const SEGMENT_BYTES = 4 * 1024 * 1024;
const SESSIONS_A_PARTITION = 32;
const AT_ONCE = 16;
/** How long other archivers leave a session to this one. It only saves work: two at once do no harm. */
const CLAIM_MS = 3_000;

/** Moves a session's oldest records from Redis to a file, and resolves how many. The file is on disk before the trim. */
async function flush({ runtime, ref }: Log, claimMs: number): Promise<number> {
  const { store, archive } = runtime;
  const tail = await store.tail(ref, { after: -1, maxBytes: SEGMENT_BYTES, purpose: 'flush', forMs: claimMs });
  if (!tail || tail.lastSeq === tail.watermark.seq) return 0;
  if (!tail.page)
    throw new BatonError(
      'ARCHIVE_DAMAGED',
      `Redis has lost the stream of ${ref.sid} before it was archived. Nothing but Baton may delete its keys.`,
    );
  const { incarnation, watermark, page } = tail;
  const folder = archive.folder(ref, incarnation);
  const { chain } = await folder.append(page, watermark).catch(async (error: unknown) => {
    // A delete may have removed the folder under the write.
    if (await folder.removeIfDeleted()) return { chain: undefined };
    throw error;
  });
  if (chain === undefined) return 0;
  const request = {
    incarnation,
    firstSeq: page.firstSeq,
    lastSeq: lastSeqOf(page),
    previous: watermark.chain,
    chain,
    bytes: page.eventBytes(),
    lastHead: page.lastHead,
  };
  const { moved, gone } = await store.run('archived', ref, request, {
    housekeeping: true,
  });
  if (gone) await folder.removeIfDeleted();
  return moved ? page.lines.length : 0;
}

/** Flushes some of the sessions whose records have waited `flushMs`, have reached 1 MiB, or were released. */
export async function archiveDue(pass: Pass, flushMs: number): Promise<void> {
  const { indexes } = pass.runtime.store;
  await flushAll(pass, await indexes.unarchived((await indexes.now()) - flushMs, SESSIONS_A_PARTITION), CLAIM_MS);
}

/** Flushes everything that was in Redis when it began, whoever else is at it. */
export async function archiveAll(pass: Pass): Promise<void> {
  const { indexes } = pass.runtime.store;
  await indexes.unarchived(0, 1);
  const began = await indexes.now();
  for (let limit = SESSIONS_A_PARTITION; !pass.stopped; ) {
    const failed = new Set(pass.report.failures.map(({ tenant, session }) => `${tenant}/${session}`));
    const waiting = await indexes.unarchived(began, limit + failed.size);
    const due = waiting.filter(({ ref, at }) => at <= began && !failed.has(`${ref.tenant}/${ref.id}`));
    if (due.length > 0) await flushAll(pass, due, 0);
    // Newer sessions that are urgent stand in front, so look further before concluding that none is left.
    else if (waiting.length < limit + failed.size) return;
    else limit *= 2;
  }
}

async function flushAll(pass: Pass, due: { ref: Log['ref'] }[], claimMs: number): Promise<void> {
  const { store, archive, telemetry } = pass.runtime;
  // Another deployment's archive in this place would take files that no reader finds.
  if (due.length > 0) await readMarkers(store, archive);
  await pass.each('archiver', due, AT_ONCE, async (log) => {
    const records = await flush(log, claimMs);
    pass.report.archivedRecords += records;
    telemetry.count('archived_records', undefined, records);
  });
}
