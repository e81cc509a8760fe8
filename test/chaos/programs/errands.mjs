// Short stories, each on a session that no other client touches. In the crowd, the next caller would repair a session
// that Baton had stranded, and no session would be idle.
import { setTimeout as sleep } from 'node:timers/promises';
import { attempt, fresh, refused, write } from './history.mjs';
import { acquire, append, archived, create, send } from './moves.mjs';
import { POOL, random, seat, TENANTS } from './seat.mjs';

const asGuest = (session, ttlMs = seat.shortTtlMs) => acquire(session, { ttlMs, onBehalfOf: `${seat.name}-guest` });

/** Each is given `start`, which creates its session. */
const ERRANDS = {
  /** Input arrives under a lease that does not read it. */
  async release(start) {
    const session = await start({ pool: POOL });
    const lease = await acquire(session);
    await send(session, 'steps').finally(() => lease.release());
  },

  /** Does nothing with a long lease, for longer than retention leaves an idle session in Redis. */
  async idle(start) {
    const lease = await asGuest(await start({ pool: POOL, project: 'freezing' }), 8_000);
    await sleep(random.between(3_000, 5_000));
    await append(lease);
    await lease.release();
  },

  /** Renews without writing, for longer than the lease lasts. */
  async renew(start) {
    const session = await start({ pool: POOL, project: 'freezing' });
    const lease = await asGuest(session);
    await archived(session, await append(lease));
    for (let left = 10; left > 0; left--) {
      await attempt('renew', session, { fence: lease.fence }, () => lease.renew());
      await sleep(seat.shortTtlMs / 4);
    }
    await append(lease);
    await lease.release();
  },

  /** Writes under a lease that has run out, and that no pool has taken over. Then takes it over. */
  async expire(start) {
    const session = await start({});
    const lease = await asGuest(session);
    await sleep(seat.shortTtlMs + random.between(-100, 400));
    await append(lease).catch(refused);
    await sleep(random.between(0, 2_000));
    await (await acquire(session)).release();
  },

  /** Leaves an orphan, which its lifecycle fails. */
  async abandon(start) {
    const lifecycle = { name: 'short', initial: 'open', states: { open: ['open'] }, orphanAfterMs: 1_000 };
    await asGuest(await start({ lifecycle }));
  },

  /** Sends what no handler survives. */
  async fatal(start) {
    await send(await start({ pool: POOL }), 'fatal');
  },

  /** Retention deletes this session, unless it has a hold, or input for a pool that nobody serves. */
  async retain(start) {
    const session = await start({ pool: 'unserved', project: 'expiring' });
    const hold = () => write('hold', session, { op: 'hold' }, (options) => session.hold(true, options));
    const offer = () => send(session, 'reply');
    await random.pick([offer, offer, hold, () => undefined])();
  },

  /** Deletes a tree while its pool works on it, makes a namesake, and repeats the delete with its key. */
  async delete(start) {
    const session = await start({ pool: POOL });
    await send(session, 'spawn');
    await sleep(random.between(0, 1_000));
    const idempotencyKey = fresh();
    const remove = () => attempt('delete', session, {}, () => session.delete({ idempotencyKey }));
    await remove().catch((error) => (error.code === 'OUTCOME_UNKNOWN' ? remove() : Promise.reject(error)));
    if (random.chance(0.3)) return;
    await start({ pool: POOL }, { namesake: true });
    await send(session, 'steps');
    await remove();
  },
};

const errands = random.deal({ release: 2, idle: 3, renew: 2, expire: 3, abandon: 1, fatal: 1, retain: 2, delete: 2 });

export async function runErrands(deployment) {
  const running = [];
  while (Date.now() < seat.endsAt) {
    const [errand, baton] = [errands.next().value, deployment.tenant(random.pick(TENANTS))];
    const id = `${errand}-${fresh().replace('.', '-')}`;
    const start = (options, asked) => create(baton, id, { ...options, metadata: { errand } }, { errand, ...asked });
    running.push(ERRANDS[errand](start).catch(refused));
    await sleep(random.between(300, 900));
  }
  await Promise.all(running);
}
