import type { Lease } from 'agent-baton';
import { type Figure, inTurns, kilobyteEvent, type Rig, rate, redisTime, startRig } from './harness.js';

const ROUNDS = 9;
const ROUND_MS = 400;
const LEAST_SCRIPT = "#!lua\nreturn redis.call('XADD', KEYS[1], '*', 'event', ARGV[1])";

/** Microseconds for each append. */
interface Cost {
  elapsed: number;
  host: number;
  redis: number;
}

async function costOf({ redis }: Rig, lanes: number, step: (lane: number) => Promise<unknown>): Promise<Cost> {
  const spent = async (): Promise<[host: number, redis: number]> => {
    const { user, system } = process.cpuUsage();
    return [user + system, await redisTime(redis)];
  };
  let calls = 0;
  const before = await spent();
  const perSecond = await rate(lanes, ROUND_MS, (lane) => {
    calls++;
    return step(lane);
  });
  const after = await spent();
  await redis.del(['bare', ...(await redis.keys('baton:*:l:*'))]);
  return { elapsed: 1e6 / perSecond, host: (after[0] - before[0]) / calls, redis: (after[1] - before[1]) / calls };
}

/** Where the time of an append goes, beside a bare XADD and a script that does nothing else. */
export default async function (): Promise<Figure[]> {
  const rig = await startRig();
  const event = kilobyteEvent();
  const sha = (await rig.redis.script('LOAD', LEAST_SCRIPT)) as string;
  const figures: Figure[] = [];
  for (const lanes of [1, 16, 256]) {
    const leases = await Promise.all(Array.from({ length: lanes }, async () => (await rig.baton.create()).acquire()));
    const costs = await inTurns(ROUNDS, {
      'bare XADD': () => costOf(rig, lanes, () => rig.redis.xadd('bare', '*', 'event', JSON.stringify(event))),
      'a script of one XADD': () => costOf(rig, lanes, () => rig.redis.evalsha(sha, 1, 'bare', JSON.stringify(event))),
      Baton: () => costOf(rig, lanes, (lane) => (leases[lane] as Lease).append(event)),
    });
    for (const [name, rounds] of Object.entries(costs)) {
      for (const part of ['elapsed', 'host', 'redis'] as const) {
        const unit = part === 'elapsed' ? 'µs an append' : 'µs of processor time an append';
        figures.push({ name: `${lanes} at once, ${name}: ${part}`, unit, samples: rounds.map((cost) => cost[part]) });
      }
    }
  }
  return figures;
}
