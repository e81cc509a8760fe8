import type { Baton } from 'agent-baton';
import { workOnce } from 'agent-baton/workers';
import { type Figure, inTurns, kilobyteEvent, median, type Rig, repeat, startRig, timed } from './harness.js';

const COLD_SESSIONS = 3_000;

async function populated(count: number): Promise<Baton> {
  const { baton } = await startRig();
  // A policy with nothing to do yet, so that retention has to look.
  await baton.project().configure({ retention: { coldAfterMs: 86_400_000, deleteAfterMs: 86_400_000 } });
  await repeat(count, (index) => baton.create({ id: `session-${index}` }));
  await workOnce(baton);
  return baton;
}

async function growth(): Promise<Figure[]> {
  const [small, large] = [await populated(10_000), await populated(100_000)];
  const measures: Record<string, (baton: Baton, index: number) => Promise<number>> = {
    'An idle worker pass': (baton) => timed(() => workOnce(baton)),
    'The first page of a list': (baton) => timed(() => baton.list()),
    async Acquire(baton, index): Promise<number> {
      const started = performance.now();
      const lease = await baton.session(`session-${index}`).acquire();
      const ms = performance.now() - started;
      await lease.release();
      return ms;
    },
  };
  const figures: Figure[] = [];
  for (const [name, measure] of Object.entries(measures)) {
    const typical = (baton: Baton) => async (): Promise<number> => {
      const samples: number[] = [];
      while (samples.length < 50) samples.push(await measure(baton, 199 * samples.length));
      return median(samples);
    };
    const { few, many } = await inTurns(5, { few: typical(small), many: typical(large) });
    figures.push({
      name: `${name} at 100,000 sessions`,
      unit: 'ms',
      samples: many,
      baseline: { name: 'at 10,000', samples: few },
      atMost: 1.5,
    });
  }
  return figures;
}

/** By `used_memory`, with UUIDs for ids. The first sessions also pay for the scripts and the partitions' own keys. */
async function coldMemory({ baton, redis }: Rig): Promise<Figure> {
  await baton.project().configure({ retention: { coldAfterMs: 0 } });
  const usedAfter = async (count: number): Promise<number> => {
    await repeat(count, async () => {
      const session = await baton.create({ metadata: { ticket: 4711 } });
      await session.append([
        { type: 'user_input', content: 'Find out why the login test fails, and fix it.' },
        kilobyteEvent(),
      ]);
    });
    await workOnce(baton);
    if (!(await baton.list({ limit: 1 })).sessions[0]?.cold) throw new Error('The sessions did not go cold');
    return Number(/used_memory:(\d+)/.exec(await redis.info('memory'))?.[1]);
  };
  const before = await usedAfter(COLD_SESSIONS);
  const bytes = ((await usedAfter(COLD_SESSIONS)) - before) / COLD_SESSIONS;
  return { name: 'Redis memory for a cold session', unit: 'bytes', samples: [bytes], atMost: 600 };
}

export default async function (): Promise<Figure[]> {
  const memory = await coldMemory(await startRig());
  return [memory, ...(await growth())];
}
