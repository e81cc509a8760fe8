// A lone turn with a delay between every process and Redis, and from that how many round trips it waits for.
import { Redis } from 'ioredis';
import { tracked } from '../test/support/cleanup.js';
import { forkFixture } from '../test/support/processes.js';
import { startStandalone } from '../test/support/servers.js';
import { type Figure, inTurns, median, timed } from './harness.js';
import { SYNCED, startBaton } from './systems/baton.js';

const ROUNDS = 5;

async function medianOf(calls: number, work: () => Promise<unknown>): Promise<number> {
  const times: number[] = [];
  while (times.length < calls) times.push(await timed(work));
  return median(times);
}

async function withDelay(delayMs: number, calls: number): Promise<Figure[]> {
  const [near, far] = [await startStandalone({ args: SYNCED }), await startStandalone({ args: SYNCED })];
  const args = [far.port, delayMs].map(String);
  const { url } = await forkFixture(new URL('processes/delay.mjs', import.meta.url), { args }).next('ready');
  const [nearBaton, farBaton, farClient] = [await startBaton(near.url), await startBaton(url), new Redis(url)];
  tracked(() => farClient.disconnect());
  const { nearTurn, farTurn, nearPing, farPing } = await inTurns(ROUNDS, {
    nearTurn: () => medianOf(calls, () => nearBaton.take(0)),
    farTurn: () => medianOf(calls, () => farBaton.take(0)),
    nearPing: () => medianOf(calls, () => near.client().ping()),
    farPing: () => medianOf(calls, () => farClient.ping()),
  });
  const added = median(farPing) - median(nearPing);
  const name = `With a delay of ${delayMs} ms`;
  return [
    { name: `${name}: a PING`, unit: 'ms', samples: farPing, baseline: { name: 'without', samples: nearPing } },
    { name: `${name}: a lone turn`, unit: 'ms', samples: farTurn, baseline: { name: 'without', samples: nearTurn } },
    {
      name: `${name}: the time added to the turn`,
      unit: 'round trips',
      samples: farTurn.map((ms) => (ms - median(nearTurn)) / added),
    },
  ];
}

/** The long delay gives the count, since syncs to disk vary by more than the short one. */
export default async function (): Promise<Figure[]> {
  return [...(await withDelay(1, 200)), ...(await withDelay(20, 20))];
}
