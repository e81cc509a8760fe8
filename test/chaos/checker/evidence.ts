// What a run leaves behind. Nothing in this folder imports Baton: it knows the documented formats and no more.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

// biome-ignore lint/suspicious/noExplicitAny: parsed JSON, which is what is being judged
export type Json = any;

/** The time, in ms, in which a failover may have taken writes. */
export interface Failover {
  from: number;
  to: number;
  /** Whether the old primary went on taking writes, with a replica of its own, after the new one was promoted. */
  twoPrimaries: boolean;
}

export interface RunFacts {
  durability: 'primary' | 'replicated' | 'fsync';
  ttlMs: number;
  faults: Record<string, number>;
  failovers: Failover[];
  crashes: string[];
}

/** With neither `told` nor `error`, its process died first. */
export interface Call {
  kind: string;
  session: string;
  asked: Json;
  from: number;
  to: number;
  told?: Json;
  error?: { code: string; reason?: string; message: string };
}

export interface LogRecord {
  seq: number;
  ts: string;
  ownerVersion: number;
  from?: Json;
  event: Json;
}

export interface Evidence {
  run: RunFacts;
  calls: Call[];
  /** For each session's folder, the lines of each file. */
  folders: Record<string, Record<string, string[]>>;
  /** What Baton showed at the end, `before` and `after` a restore. */
  audit: Json;
}

export type Report = (guarantee: number, session: string, problem: string) => void;

const linesOf = (path: string) => readFileSync(path, 'utf8').split('\n').slice(0, -1);

function readCalls(folder: string): Call[] {
  const calls = new Map<string, Call>();
  for (const line of readdirSync(folder).flatMap((file) => linesOf(join(folder, file)))) {
    const { id, at, ...entry } = JSON.parse(line);
    const call = calls.get(id);
    calls.set(id, call ? { ...call, ...entry, to: at } : { ...entry, from: at, to: Infinity });
  }
  return [...calls.values()];
}

function readFolders(tenant: string): Evidence['folders'] {
  const filesOf = (folder: string) =>
    readdirSync(join(tenant, folder))
      .filter((file) => file.endsWith('.jsonl'))
      .map((file) => [file, linesOf(join(tenant, folder, file))]);
  return Object.fromEntries(readdirSync(tenant).map((folder) => [folder, Object.fromEntries(filesOf(folder))]));
}

export function readEvidence(folder: string): Evidence {
  const parse = (file: string) => JSON.parse(readFileSync(join(folder, file), 'utf8'));
  return {
    run: parse('run.json'),
    audit: parse('audit.json'),
    calls: readCalls(join(folder, 'histories')),
    folders: readFolders(join(folder, 'archive', 'default')),
  };
}

/** The failovers that overlap a span of time. */
export const failoversIn = ({ failovers }: RunFacts, from: number, to = from): Failover[] =>
  failovers.filter((failover) => failover.from <= to && from <= failover.to);

export const timeOf = ({ ts }: LogRecord): number => Date.parse(ts);
