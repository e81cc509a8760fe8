import type { Redis } from 'ioredis';

/** What a primary says of itself. */
export interface ServerFacts {
  address: string;
  version: string;
  /** Redis 7.0 brought script flags and sharded pub/sub. */
  supported: boolean;
  hasWaitAof: boolean;
  uptimeMs: number;
  replicas: number;
  appendOnly: boolean;
  /** Unknown where CONFIG is not allowed, as on most managed services. */
  appendFsync?: string;
  snapshots?: boolean;
  evictionPolicy: string;
  usedMemory: number;
  /** Zero when there is no limit. */
  maxMemory: number;
}

export async function describeServer(redis: Redis, address: string): Promise<ServerFacts> {
  const info = await redis.info();
  const field = (name: string): string => new RegExp(`^${name}:(.*?)\\r?$`, 'm').exec(info)?.[1] ?? '';
  // While it loads its data, Redis says that it has no append-only file. The link asks again.
  if (field('loading') === '1') throw new Error('it is loading its data');
  const setting = (name: string): Promise<string | undefined> =>
    redis.config('GET', name).then(
      (reply) => (reply as string[])[1],
      // Only Redis's own refusal means that CONFIG is not allowed. After a cut connection the link asks again.
      (error: Error) => (error.name === 'ReplyError' ? undefined : Promise.reject(error)),
    );
  const [major = 0, minor = 0] = field('redis_version').split('.').map(Number);
  const [appendFsync, save] = await Promise.all([setting('appendfsync'), setting('save')]);
  return {
    address,
    version: field('valkey_version') || field('redis_version'),
    supported: major >= 7,
    hasWaitAof: major > 7 || (major === 7 && minor >= 2),
    // Redis rounds down to seconds.
    uptimeMs: 1000 * (Number(field('uptime_in_seconds') || Infinity) + 1),
    replicas: Number(field('connected_slaves')),
    appendOnly: field('aof_enabled') === '1',
    appendFsync,
    snapshots: save === undefined ? undefined : save !== '',
    evictionPolicy: field('maxmemory_policy'),
    usedMemory: Number(field('used_memory')),
    maxMemory: Number(field('maxmemory')),
  };
}
