// More work than a pool with limits may run at once.
import { setTimeout as sleep } from 'node:timers/promises';
import { fresh, refused } from './history.mjs';
import { create, send } from './moves.mjs';
import { LIMITED_POOL, random, seat, TENANTS } from './seat.mjs';

export async function runLimited(deployment) {
  while (Date.now() < seat.endsAt) {
    const baton = deployment.tenant(random.pick(TENANTS));
    const start = async () => {
      const id = `limited-${fresh().replace('.', '-')}`;
      const session = await create(baton, id, { pool: LIMITED_POOL, metadata: { errand: 'limited' } });
      await send(session, 'steps', { priority: random.pick(['high', 'normal', 'low']) });
    };
    await Promise.all([start(), start(), start()].map((started) => started.catch(refused)));
    await sleep(random.between(2_000, 6_000));
  }
}
