import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { BatonError, messageOf } from '../util/errors.js';
import { invalid } from '../util/validate.js';
import { startContainer } from './docker.js';
import type { Guarded } from './guarded.js';
import { type RedisProgram, RedisSearch } from './programs.js';
import { freePort, isFree, LOOPBACK, launch, onFreePort, REDIS_READY, storageArguments } from './server.js';

export interface LocalRedisOptions {
  /** A Redis of the user's. It is handed back untouched, and nothing is started. */
  url?: string;
  /** Where Redis keeps its files. Without it, a temporary folder that goes when Redis does. */
  dir?: string;
  /** `dir` goes when Redis does, with all that is in it. */
  temporary?: boolean;
  /** A free one unless given. */
  port?: number;
  /** Sync every write to `dir`, so that the next start finds it. */
  persistent?: boolean;
  /** Told of slow steps, such as a download. */
  log?: (message: string) => void;
}

export interface LocalRedis {
  url: string;
  /** Which Redis this is, for people: `redis-server 7.0.15 on PATH`. */
  source: string;
  /** Harmless when called again. If it is never called, Redis ends with this process. */
  stop(): Promise<void>;
}

/** A real Redis on loopback: the user's, one on PATH, one in Docker, or a private copy, whichever comes first. */
export async function startRedis(options: LocalRedisOptions = {}): Promise<LocalRedis> {
  if (options.url) return { url: options.url, source: 'the URL you gave', stop: async () => undefined };
  const { port, persistent = false, temporary, log } = options;
  if (port !== undefined) await checkPort(port);
  const dir = options.dir === undefined ? undefined : await makeFolder(options.dir);

  const search = new RedisSearch(log);
  const installed = await search.onPath();
  if (installed) return startProgram(installed, { dir, port, persistent, temporary });

  const published = port ?? (await freePort());
  const container = await search.attempt(() =>
    startContainer({ port: published, dir: persistent ? dir : undefined, log }),
  );
  if (container) return { url: urlOf(published), ...container };

  const copy = await search.privateCopy();
  if (copy) return startProgram(copy, { dir, port, persistent, temporary });
  throw search.failure();
}

const urlOf = (port: number): string => `redis://${LOOPBACK}:${port}`;

async function checkPort(port: number): Promise<void> {
  if (!Number.isInteger(port) || port < 1 || port > 65_535) throw invalid('port', 'expected a port from 1 to 65535');
  if (await isFree(port)) return;
  const message = `Port ${port} is not free. Choose another, or pass --redis ${urlOf(port)} if that is your Redis.`;
  throw new BatonError('UNAVAILABLE', message, { reason: 'port_in_use' });
}

async function makeFolder(dir: string): Promise<string> {
  const path = resolve(dir);
  await mkdir(path, { recursive: true, mode: 0o700 }).catch((cause) => {
    throw new BatonError('UNAVAILABLE', `Cannot make a folder for Redis: ${messageOf(cause)}`, { path, cause });
  });
  return path;
}

async function startProgram({ path, source }: RedisProgram, options: LocalRedisOptions): Promise<LocalRedis> {
  const dir = options.dir ?? (await mkdtemp(join(tmpdir(), 'baton-redis-')));
  const scratch = options.dir === undefined || options.temporary ? dir : undefined;
  let server: Guarded | undefined;

  async function stop(): Promise<void> {
    await server?.stop();
    if (scratch) await rm(scratch, { recursive: true, force: true });
  }
  async function start(port: number): Promise<LocalRedis> {
    const args = ['--bind', LOOPBACK, '--port', String(port), ...storageArguments(options.persistent ?? false)];
    server = await launch(path, args, REDIS_READY, { cwd: dir, scratch });
    return { url: urlOf(port), source, stop };
  }

  try {
    return await (options.port === undefined ? onFreePort(start) : start(options.port));
  } catch (error) {
    await stop();
    throw error;
  }
}
