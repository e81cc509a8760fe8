import type { Redis } from 'ioredis';
import { invalid } from '../util/validate.js';
import type { ServerFacts } from './servers.js';
import { DEMOTED, unreachable } from './unreachable.js';

/** What has a write before it is acknowledged: the primary's memory, a replica's too, or the primary's disk. */
export type Durability = 'primary' | 'replicated' | 'fsync';

/** Waits until all that a connection has written is durable. */
export class Barrier {
  readonly #wait: (redis: Redis) => Promise<void>;
  readonly #rounds = new WeakMap<Redis, { running: Promise<void>; next?: Promise<void> }>();

  constructor(wait: (redis: Redis) => Promise<void>) {
    this.#wait = wait;
  }

  /** A wait stalls its connection, so all the writes that are answered during one share the next. */
  pass(redis: Redis): Promise<void> {
    const round = this.#rounds.get(redis);
    if (!round) return this.#start(redis);
    const start = (): Promise<void> => this.#rounds.get(redis)?.running ?? this.#start(redis);
    round.next ??= round.running.then(start, start);
    return round.next;
  }

  #start(redis: Redis): Promise<void> {
    const running = this.#wait(redis).finally(() => this.#rounds.delete(redis));
    this.#rounds.set(redis, { running });
    return running;
  }
}

function requireWait(level: Durability, command: string, servers: ServerFacts[]): void {
  for (const { address, waitRefusal } of servers) {
    if (waitRefusal === undefined) continue;
    // A failover that is under way is no fault of the options.
    if (DEMOTED.test(waitRefusal)) throw unreachable(address, waitRefusal);
    throw invalid('durability', `'${level}' needs ${command}, and Redis at ${address} refuses it (${waitRefusal})`);
  }
}

/** The barrier that gives the level on these servers, if it needs one. Throws when they cannot give it. */
export function barrierFor(level: Durability, servers: ServerFacts[], waitMs: number): Barrier | undefined {
  if (level === 'primary') return undefined;
  if (level === 'replicated') {
    requireWait(level, 'WAIT', servers);
    const alone = servers.find((server) => server.replicas === 0);
    if (alone) throw invalid('durability', `'replicated' needs a replica, and Redis at ${alone.address} has none`);
    return new Barrier(async (redis) => {
      if ((await redis.wait(1, waitMs)) < 1) throw new Error('no replica confirmed it');
    });
  }

  const forgetful = servers.find((server) => !server.appendOnly);
  if (forgetful) throw invalid('durability', `'fsync' needs "appendonly yes" on Redis at ${forgetful.address}`);
  if (servers.every((server) => server.appendFsync === 'always')) return undefined;
  const unable = servers.find((server) => !server.hasWaitAof || server.appendFsync === 'no');
  if (unable) {
    const needs = '"appendfsync always", or "everysec" on Redis 7.2 or later';
    throw invalid(
      'durability',
      `'fsync' needs ${needs}, and Redis ${unable.version} at ${unable.address} shows neither`,
    );
  }
  requireWait(level, 'WAITAOF', servers);
  return new Barrier(async (redis) => {
    const [synced] = (await redis.call('waitaof', 1, 0, waitMs)) as number[];
    if (synced !== 1) throw new Error('it was not synced to disk');
  });
}
