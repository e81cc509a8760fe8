// More work than a pool with limits may run at once, and moves of it to another pool.
import { setTimeout as sleep } from 'node:timers/promises';
import { attempt, fresh, refused } from './history.mjs';
import { create, send } from './moves.mjs';
import { LIMITED_POOLS, random, seat, TENANTS } from './seat.mjs';

export async function runLimited(deployment) {
  while (Date.now() < seat.endsAt) {
    const baton = deployment.tenant(random.pick(TENANTS));
    const [pool, other] = random.chance(0.5) ? LIMITED_POOLS : LIMITED_POOLS.toReversed();
    const start = async () => {
      const id = `limited-${fresh().replace('.', '-')}`;
      const session = await create(baton, id, { pool, metadata: { errand: 'limited' } });
      await send(session, 'steps', { priority: random.pick(['high', 'normal', 'low']) });
    };
    await Promise.all([start(), start(), start()].map((started) => started.catch(refused)));
    if (random.chance(0.5)) {
      const subject = { tenant: baton.tenantName, id: `pool/${pool}` };
      await attempt('move', subject, { pool }, () => baton.pool(pool).moveTo(other)).catch(refused);
    }
    await sleep(random.between(2_000, 6_000));
  }
}
