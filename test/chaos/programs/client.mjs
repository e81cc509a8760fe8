// What a host does from outside a session. All hosts crowd on the same few, and move on to new ones together.
import { setTimeout as sleep } from 'node:timers/promises';
import { call, digest, fresh, granted, refused, write } from './history.mjs';
import { append, batch, burst, handOn, recipient, terms } from './moves.mjs';
import { POOL, random, seat } from './seat.mjs';

const CROWDED_SESSIONS = 6;
const NEW_SESSION_MS = 2_000;
const tasks = random.deal({ reply: 5, handoff: 2, spawn: 2, broadcast: 1, ask: 1 });

const info = (session) =>
  call(
    'info',
    session,
    {},
    () => session.info(),
    () => ({}),
  );

async function acquire(session, options) {
  const request = () => session.acquire({ ttlMs: seat.ttlMs, waitMs: 300, pool: POOL, ...options });
  const lease = await call('acquire', session, {}, request, () => ({}));
  await granted(lease);
  return lease;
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

const MOVES = {
  send(session) {
    const op = fresh();
    const input = { type: 'task', op, part: 0, task: tasks.next().value };
    return write('send', session, { op, count: 1 }, (options) => session.send(input, options));
  },

  appendFree(session) {
    const { asked, events } = batch({});
    return write('append', session, asked, (options) => session.append(events, options));
  },

  async own(session) {
    const lease = await acquire(session);
    try {
      for (let left = random.between(1, 4); left > 0; left--) {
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
    const { token } = await acquire(session, { onBehalfOf: `${seat.name}-guest` });
    await append(session.lease(token));
    await sleep(seat.ttlMs + random.between(-200, 700));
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

  cancel(session) {
    const op = fresh();
    return write('cancel', session, { op }, (options) => session.cancel({ reason: op, ...options }));
  },

  read: (session) => read(session, {}),
  follow: (session) => read(session, { follow: true, signal: AbortSignal.timeout(800) }),
};

const moves = random.deal({
  send: 10,
  appendFree: 2,
  own: 2,
  oversleep: 1,
  race: 3,
  answer: 3,
  cancel: 1,
  read: 3,
  follow: 1,
});

function create(baton, session) {
  const op = fresh();
  const request = () => baton.create({ id: session.id, pool: POOL, metadata: { op } });
  return call('create', session, { op }, request, () => ({}));
}

/** Now and then it goes back to an old session, which retention has probably moved out of Redis. */
export async function act(baton) {
  while (Date.now() < seat.endsAt) {
    const oldest = Math.max(0, Math.floor((Date.now() - seat.startsAt) / NEW_SESSION_MS));
    const number = random.chance(0.1) ? random.between(0, oldest) : oldest + random.between(0, CROWDED_SESSIONS - 1);
    const session = baton.session(`s${number}`);
    await MOVES[moves.next().value](session)
      .catch((error) => (error.code === 'NOT_FOUND' ? create(baton, session) : Promise.reject(error)))
      .catch(refused);
    await sleep(random.between(50, 350));
  }
}
