// What a host does from outside a session. All hosts crowd on the same few, and move on to new ones together.
import { setTimeout as sleep } from 'node:timers/promises';
import { attempt, call, digest, fresh, refused, write } from './history.mjs';
import { acquire, append, archived, batch, burst, create, handOn, info, recipient, send, terms } from './moves.mjs';
import { POOL, random, seat, TENANTS } from './seat.mjs';

const CROWDED_SESSIONS = 6;
const NEW_SESSION_MS = 2_000;
const LIFECYCLE = {
  name: 'work',
  initial: 'planning',
  states: { planning: ['working'], working: ['planning', 'reviewing'], reviewing: ['planning'] },
};
const tasks = random.deal({
  reply: 5,
  handoff: 2,
  spawn: 2,
  broadcast: 1,
  ask: 1,
  steps: 3,
  rewind: 2,
  transition: 2,
  flaky: 1,
});
const usedKeys = new Set();

/** A key that the other hosts use for this session too, and this one only once. */
function sharedKey({ tenant, id }) {
  const key = `${tenant} ${id} ${Math.floor(Date.now() / 2_000)}`;
  if (usedKeys.has(key)) return undefined;
  usedKeys.add(key);
  return key;
}

async function read(session, options) {
  const after = random.pick([0, random.between(0, (await info(session)).lastSeq)]);
  await call('read', session, { after, follow: options.follow }, async () => {
    const seen = [];
    for await (const record of session.read({ after, ...options })) seen.push(digest(record));
    return { seen };
  });
}

export async function answer(session) {
  const { question } = await info(session);
  const op = fresh();
  if (question) await write('answer', session, { op }, (options) => session.answer(question.id, op, options));
}

/** A session whose lifecycle has failed with it cannot be retried, but it can still be acquired and requeued. */
export async function retry(session) {
  const { failure, state } = await info(session);
  if (failure === undefined) return;
  if (state === 'failed') await (await acquire(session)).release({ requeue: true });
  else await attempt('retry', session, {}, () => session.retry());
}

const MOVES = {
  async send(session) {
    const sent = await send(session, tasks.next().value);
    if (random.chance(0.1)) await archived(session, sent);
  },

  appendFree(session) {
    const { asked, events } = batch({});
    return write('append', session, asked, (options) => session.append(events, options));
  },

  /** Its first append may have the key of its acquire, which must not stand in for it. */
  async own(session) {
    const idempotencyKey = random.pick([undefined, fresh(), sharedKey(session)]);
    const take = () => acquire(session, { pool: POOL, idempotencyKey });
    let lease = await take();
    try {
      if (idempotencyKey && random.chance(0.3)) lease = await take();
      await append(lease, { key: usedKeys.has(idempotencyKey) ? undefined : idempotencyKey });
      for (let left = random.between(0, 3); left > 0; left--) {
        await random.pick([append, burst])(lease);
        await sleep(random.between(0, 150));
      }
      if (random.chance(0.3)) await handOn(lease);
    } finally {
      await lease.release();
    }
  },

  /** Comes back with a token after its lease may have passed to another, as a stalled client of the gateway does. */
  async oversleep(session) {
    const { token } = await acquire(session, { pool: POOL, ttlMs: seat.shortTtlMs, onBehalfOf: `${seat.name}-guest` });
    await append(session.lease(token));
    await sleep(seat.shortTtlMs + random.between(-200, 700));
    await append(session.lease(token));
  },

  /** Three handoffs from one version, each of which takes the lock as soon as it is free. */
  async race(session) {
    const { ownerVersion: version } = await info(session);
    const contend = async () => {
      for (let left = 12; left > 0; left--) {
        const { asked, options } = terms(session, fresh());
        const request = { expectedOwnerVersion: version, force: random.chance(0.5), to: recipient(), ...options };
        const error = await call('handoff', session, { ...asked, version }, () => session.handoff(request)).then(
          () => undefined,
          (error) => refused(error) ?? error,
        );
        if (error?.code !== 'SESSION_LOCKED') return;
        await sleep(Math.min(100, Date.parse(error.until) - Date.now()));
      }
    };
    await Promise.all([contend(), contend(), contend()]);
  },

  answer,
  retry,

  async fork(session, baton) {
    const [op, since] = [fresh(), Date.now()];
    const copy = baton.session(`fork-${op}`);
    const at = random.pick([undefined, random.between(1, (await info(session)).lastSeq)]);
    const request = (options) => session.fork({ id: copy.id, at, metadata: { op }, ...options });
    await write('fork', copy, { op, at, since }, request, { describe: () => ({}) });
  },

  cancel(session) {
    const op = fresh();
    return write('cancel', session, { op }, (options) => session.cancel({ reason: op, ...options }));
  },

  read: (session) => read(session, {}),
  follow: (session) => read(session, { follow: true, signal: AbortSignal.timeout(800) }),
};

const moves = random.deal({
  send: 12,
  appendFree: 2,
  own: 3,
  oversleep: 1,
  race: 3,
  answer: 3,
  retry: 3,
  fork: 1,
  cancel: 1,
  read: 3,
  follow: 1,
});

/** Now and then it goes back to an old session, which retention has probably moved out of Redis. */
export async function joinCrowd(deployment) {
  while (Date.now() < seat.endsAt) {
    const oldest = Math.max(0, Math.floor((Date.now() - seat.startsAt) / NEW_SESSION_MS));
    const number = random.chance(0.1) ? random.between(0, oldest) : oldest + random.between(0, CROWDED_SESSIONS - 1);
    // The tenants use the same ids.
    const baton = deployment.tenant(TENANTS[number % TENANTS.length]);
    const session = baton.session(`s${Math.floor(number / TENANTS.length)}`);
    const options = { pool: POOL, lifecycle: number % 3 === 0 ? undefined : LIFECYCLE };
    await MOVES[moves.next().value](session, baton)
      .catch((error) => (error.code === 'NOT_FOUND' ? create(baton, session.id, options) : Promise.reject(error)))
      .catch(refused);
    await sleep(random.between(50, 350));
  }
}
