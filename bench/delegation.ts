import type { Baton } from 'agent-baton';
import { type Figure, inTurns, repeat, startRig, timed } from './harness.js';

const ROUNDS = 25;
const CHILDREN = 20;

async function crowded(sessions: number): Promise<Baton> {
  const { baton } = await startRig();
  await repeat(sessions, () => baton.create());
  return baton;
}

/** The milliseconds from a spawn until the parent has taken the child's report from its inbox. */
async function delegate(baton: Baton): Promise<number> {
  const parent = await (await baton.create()).acquire();
  const ms = await timed(async () => {
    for (let index = 0; index < CHILDREN; index++) {
      const child = await parent.spawn({ name: `child-${index}`, input: { type: 'user_input', content: 'Go.' } });
      const lease = await child.acquire();
      await lease.report({ narrative: 'Done.' });
      await lease.release();
      const { value: input } = await parent.inbox().next();
      if (input?.event.child !== child.id) throw new Error(`The report of ${child.id} did not arrive.`);
      await parent.ack(input.seq);
    }
  });
  await parent.session.delete();
  return ms / CHILDREN;
}

export default async function (): Promise<Figure[]> {
  const [large, small] = await Promise.all([crowded(100_000), crowded(1_000)]);
  const samples = await inTurns(ROUNDS, { large: () => delegate(large), small: () => delegate(small) });
  return [
    {
      name: 'Spawn and report among 100,000 sessions',
      unit: 'ms',
      samples: samples.large,
      baseline: { name: '1,000 sessions', samples: samples.small },
      atMost: 1.5,
    },
  ];
}
