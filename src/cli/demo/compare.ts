// Judges the archive's files, read as plain JSONL and not through Baton, against what the hosts were told.
import { createReadStream } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { auditTrail } from '../../features/history/audit.js';
import type { SessionRecord } from '../../index.js';
import { digestOf, type Write } from './protocol.js';

/** What one session's files must hold. */
export interface Expected {
  session: string;
  /** Where Redis said that the log ends. */
  lastSeq: number;
  writes: Write[];
  /** The digests of a replayed transcript's events. */
  source?: string[];
}

export interface Compared {
  session: string;
  files: string[];
  /** The events that hosts were told are stored. */
  acknowledged: number;
  /** Those that were stored for a host that never heard so. */
  unheard: number;
  /** The hosts' events in the files, which leaves out the coordinator's own records. */
  archived: number;
  toolCalls: number;
  toolResults: number;
  lost: number;
  repeated: number;
  outOfOrder: number;
  /** Empty when all is well. */
  differences: string[];
}

interface Found {
  seq: number;
  digest: string;
  type: string;
}

/** What a takeover writes to close the run of the host before. */
const INTERRUPTED = digestOf({ type: 'in_flight_end', reason: 'interrupted' });

async function* recordsIn(files: string[]): AsyncGenerator<SessionRecord> {
  for (const file of files) {
    for await (const line of createInterface({ input: createReadStream(file) })) {
      try {
        const { seq, event, ...rest } = JSON.parse(line) as SessionRecord;
        yield { ...rest, seq, event: { ...event, type: event.type } };
      } catch {
        yield { seq: 0, ts: '', ownerVersion: 0, event: { type: 'unreadable line' } };
      }
    }
  }
}

/** The JSONL files of each session in a tenant's folder, in order. A session's first record names it. */
export async function filesBySession(tenantFolder: string): Promise<Map<unknown, string[]>> {
  const sessions = new Map<unknown, string[]>();
  for (const folder of await readdir(tenantFolder)) {
    const names = (await readdir(join(tenantFolder, folder))).filter((name) => name.endsWith('.jsonl'));
    const files = names.sort().map((name) => join(tenantFolder, folder, name));
    for await (const { event } of recordsIn(files)) {
      sessions.set(event.id, files);
      break;
    }
  }
  return sessions;
}

async function read(files: string[]): Promise<{ found: Found[]; toolCalls: number }> {
  const found: Found[] = [];
  async function* noted(): AsyncGenerator<SessionRecord> {
    for await (const record of recordsIn(files)) {
      found.push({ seq: record.seq, digest: digestOf(record.event), type: record.event.type });
      yield record;
    }
  }
  let toolCalls = 0;
  for await (const { kind } of auditTrail(noted())) if (kind === 'tool_call') toolCalls++;
  return { found, toolCalls };
}

export async function compare({ session, lastSeq, writes, source }: Expected, files: string[]): Promise<Compared> {
  const { found, toolCalls } = await read(files);
  const counts = { acknowledged: 0, unheard: 0, lost: 0, repeated: 0, outOfOrder: 0 };
  const differences: string[] = [];
  const differ = (problem: string, kind?: keyof typeof counts): void => {
    differences.push(`${session}: ${problem}`);
    if (kind) counts[kind]++;
  };

  const bySeq = new Map<number, Found>();
  for (const [index, record] of found.entries()) {
    if (bySeq.has(record.seq)) differ(`seq ${record.seq} is repeated`, 'repeated');
    else if (record.seq < (found[index - 1]?.seq ?? 1)) differ(`seq ${record.seq} is out of order`, 'outOfOrder');
    bySeq.set(record.seq, bySeq.get(record.seq) ?? record);
  }
  for (let seq = 1; seq <= lastSeq; seq++) if (!bySeq.has(seq)) differ(`seq ${seq} is missing`, 'lost');

  const written = new Set<number>();
  for (const { host, digests, firstSeq = 0 } of writes.filter(({ outcome }) => outcome === 'acknowledged')) {
    for (const [offset, digest] of digests.entries()) {
      const seq = firstSeq + offset;
      counts.acknowledged++;
      if (written.has(seq) || seq > lastSeq || (bySeq.get(seq)?.digest ?? digest) !== digest)
        differ(`seq ${seq} is not the event that ${host} was told is stored there`, 'lost');
      written.add(seq);
    }
  }

  // A write whose host died before the answer may be there, whole and once. Nothing else may, a refused one least.
  const inDoubt = new Set(writes.filter(({ outcome }) => outcome === 'unknown'));
  for (const { seq, type, digest } of bySeq.values()) {
    if (written.has(seq) || type.startsWith('baton.')) continue;
    const isAt = (each: string, offset: number): boolean =>
      !written.has(seq + offset) && bySeq.get(seq + offset)?.digest === each;
    const write = [...inDoubt].find(({ digests }) => digests.every(isAt));
    if (!write && digest !== INTERRUPTED) differ(`seq ${seq} (${type}) was never acknowledged to any host`);
    if (!write) continue;
    inDoubt.delete(write);
    counts.unheard += write.digests.length;
    for (const offset of write.digests.keys()) written.add(seq + offset);
  }

  const events = [...bySeq.values()].filter(({ seq }) => written.has(seq));
  if (source) {
    const parting = source.findIndex((digest, index) => events[index]?.digest !== digest);
    if (parting >= 0) differ(`event ${parting + 1} of the transcript is not in its place`);
    else if (events.length > source.length)
      differ(`there are ${events.length} events for the transcript's ${source.length}`);
  }
  const toolResults = events.filter(({ type }) => type === 'tool_result').length;
  return { session, files, ...counts, archived: events.length, toolCalls, toolResults, differences };
}
