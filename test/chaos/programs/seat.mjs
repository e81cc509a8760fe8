// What every process of a run has: its settings, its draws and its way to Redis. A host on default settings is given
// no `ttlMs`, `timeoutMs` or `maxAttempts`.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from 'agent-baton';
import { Cluster, Redis } from 'ioredis';
import { seeded } from './random.mjs';

export const seat = JSON.parse(process.argv[2]);
export const random = seeded(seat.seed, seat.name);
export const POOL = 'agents';
export const TURN_POOL = 'turns';
/** Sessions are moved between them. */
export const LIMITED_POOLS = ['limited', 'limited-2'];
export const LIMITS = { default: { maxRunning: 1 }, other: { maxRunning: 2, weight: 2 } };
export const TENANTS = ['default', 'other'];
/** The retention policy of each project, in both tenants. */
export const PROJECTS = {
  default: { coldAfterMs: 3_000 },
  freezing: { coldAfterMs: 200 },
  expiring: { deleteAfterMs: 1_000 },
};

setTimeout(() => process.exit(3), seat.lifeMs).unref();

/** Sentinel and Cluster name their nodes themselves, so ioredis is told which proxy stands before each. */
function redisOf({ url, seeds, sentinels, natMap }) {
  if (seeds) return new Cluster(seeds, { natMap, lazyConnect: true });
  return sentinels ? new Redis({ sentinels, name: 'baton', natMap, lazyConnect: true }) : url;
}

/** A process may start in the middle of a fault, so it tries until it is in. */
export async function join(options = {}) {
  const { archive, durability, timeoutMs, name: host } = seat;
  for (;;) {
    try {
      return await connect({ redis: redisOf(seat.route), archive, durability, timeoutMs, host, ...options });
    } catch (error) {
      if (!['UNAVAILABLE', 'OUTCOME_UNKNOWN'].includes(error.code) && !/needs a replica/.test(error.message))
        throw error;
      await sleep(200);
    }
  }
}
