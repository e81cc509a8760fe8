import { describe, expect, test } from 'vitest';
import { collect, deploy, eventsOf } from '../support/deployment.js';
import { until } from '../support/until.js';
import { codeOf, input, mortalLease, note, range, refusal, typesOf } from './shorthand.js';

describe('a lease', () => {
  test('of hosts that resume a session at once, one wins and the others are told who', async () => {
    const { baton, join } = await deploy();
    await baton.create({ id: 's' });
    const hosts = await Promise.all(range(4).map((n) => join({ host: `host-${n}` })));
    const outcomes = await Promise.allSettled(hosts.map((host) => host.session('s').acquire()));
    const holder = `host-${outcomes.findIndex(({ status }) => status === 'fulfilled')}`;
    expect(outcomes.filter(({ status }) => status === 'rejected')).toMatchObject(
      Array(3).fill({ reason: { code: 'LEASE_HELD', holder, until: expect.any(String) } }),
    );
    expect(await refusal(baton.session('s').append(note(1)))).toMatchObject({ code: 'LEASE_HELD', holder });
    expect(await baton.hosts()).toMatchObject([{ host: holder, sessions: ['s'] }]);
  });

  test('ordinary turns raise the fence and leave ownerVersion alone', async () => {
    const session = await (await deploy()).baton.create();
    const first = await session.acquire();
    await first.release();
    const second = await session.acquire();
    expect(second.fence).toBeGreaterThan(first.fence);
    expect(Number.isSafeInteger(second.fence)).toBe(true);
    expect([first.signal.aborted, second.signal.aborted, second.ownerVersion]).toEqual([true, false, 0]);
    expect(await refusal(first.append(note('late')))).toMatchObject({ code: 'LEASE_LOST', reason: 'released' });
    await first.release();
    await session.lease(first.token).release();
    await second.append(note('mine'));
    await second[Symbol.asyncDispose]();
    expect(await session.info()).toMatchObject({ holder: null, ownerVersion: 0 });
  });

  test('A appends, B takes over, and nothing more of A reaches the log', async () => {
    const session = await (await deploy()).baton.create();
    const { lease: a, expire } = await mortalLease(session);
    await a.append([{ type: 'in_flight_start' }, note('a')]);
    await expire();
    const stale = () => session.lease(a.token);
    expect(await refusal(stale().append(note('expired')))).toMatchObject({ code: 'LEASE_LOST', reason: 'expired' });

    const b = await session.acquire();
    expect(b.ownerVersion).toBe(1);
    expect(b.fence).toBeGreaterThan(a.fence);
    const before = await collect(session.read());
    expect(before.slice(-2)).toMatchObject([
      { ownerVersion: 1, event: { type: 'baton.acquired', reason: 'takeover', fromHost: 'mortal' } },
      { event: { type: 'in_flight_end', reason: 'interrupted' } },
    ]);
    for (const write of [
      () => stale().append(note('late')),
      () => stale().append(note('late'), { idempotencyKey: 'k' }),
      () => stale().ack(1),
      () => stale().set('name', 1),
      () => stale().renew(),
      () => stale().handoff({ to: { actor: 'eve' } }),
    ]) {
      expect(await refusal(write), String(write)).toMatchObject({ code: 'LEASE_LOST', reason: 'superseded' });
    }
    await stale().release();
    expect(await collect(session.read())).toEqual(before);
    await b.append(note('b'));
  });

  test('it renews itself past its time', async () => {
    const session = await (await deploy()).baton.create();
    const lease = await session.acquire({ ttlMs: 1_500 });
    const end = async () => Date.parse((await refusal(session.acquire())).until);
    const first = await end();
    await until(async () => (await end()) > first + 1_500, { intervalMs: 100 });
    expect(await lease.append(note(1))).toEqual({ firstSeq: 3, lastSeq: 3 });
  });

  test('waitMs waits for a release, and ends at its time or signal', async () => {
    const session = await (await deploy()).baton.create();
    const first = await session.acquire();
    const waiting = session.acquire({ waitMs: 30_000 });
    expect(await codeOf(session.acquire({ waitMs: 30 }))).toBe('LEASE_HELD');
    expect(await codeOf(session.acquire({ waitMs: Infinity, signal: AbortSignal.timeout(30) }))).toBe('LEASE_HELD');
    await first.release();
    expect((await waiting).fence).toBeGreaterThan(first.fence);
  });

  test('appends that nobody awaits keep their call order on many leases, and a release finishes them', async () => {
    const { baton } = await deploy();
    const leases = await Promise.all(range(40).map(async () => (await baton.create()).acquire()));
    await Promise.all(
      leases.map(async (lease) => {
        const appends = range(30).map((n) => lease.append(note(n), n % 7 ? undefined : { idempotencyKey: `k${n}` }));
        await lease.release();
        expect((await Promise.all(appends)).map(({ firstSeq }) => firstSeq)).toEqual(range(30, 3));
        expect(await eventsOf(lease.session)).toEqual(range(30).map(note));
      }),
    );
  });

  test('when Redis refuses an append, those queued behind it are refused too', async () => {
    const session = await (await deploy()).baton.create();
    const lease = await session.acquire();
    const writes = [lease.append(note(1)), lease.append(note(2), { ack: 99 }), lease.append(note(3))];
    expect((await Promise.allSettled(writes)).map(({ status }) => status)).toEqual([
      'fulfilled',
      'rejected',
      'rejected',
    ]);
    await lease.append(note(4));
    expect(await eventsOf(session)).toEqual([note(1), note(4)]);
  });

  test("a lost lease's refusal does not touch the appends that travel with it", async () => {
    const { baton } = await deploy();
    const sessions = await Promise.all(range(3).map((n) => baton.create({ id: `one~${n}` })));
    const leases = await Promise.all(sessions.map((session) => session.acquire({ onBehalfOf: 'client' })));
    await sessions[1].delete();
    const outcomes = await Promise.allSettled(leases.map((lease) => lease.append(note(1))));
    expect(outcomes).toMatchObject([
      { value: { lastSeq: 3 } },
      { reason: { reason: 'gone' } },
      { value: { lastSeq: 3 } },
    ]);
  });

  test('close finishes appends and gives leases up', async () => {
    const { baton, join } = await deploy();
    const session = await baton.create({ id: 's' });
    const leaving = await join();
    const lease = await leaving.session('s').acquire();
    const appends = range(50).map((n) => lease.append(note(n)));
    await leaving.close();
    await Promise.all(appends);
    expect(await eventsOf(session)).toEqual(range(50).map(note));
    expect(await session.info()).toMatchObject({ holder: null, ownerVersion: 0 });
    expect(await codeOf(leaving.session('s').info())).toBe('UNAVAILABLE');
  });

  test('close ends even while calls keep coming, and nothing starts after it', async () => {
    const { baton, join } = await deploy();
    const session = await baton.create({ id: 's' });
    const leaving = await join();
    let acknowledged = 0;
    const traffic = codeOf(async () => {
      for (;;)
        await leaving
          .session('s')
          .send(note(acknowledged))
          .then(() => acknowledged++);
    });
    await until(() => acknowledged > 0);
    await leaving.close();
    expect(await traffic).toBe('UNAVAILABLE');
    expect(await eventsOf(session)).toEqual(range(acknowledged).map(note));
    expect(await codeOf(() => leaving.serve({ pool: 'chat' }, () => {}))).toBe('UNAVAILABLE');
  });
});

describe('a lease on behalf of another program', () => {
  test('outlives the process that took it, and works from any other by its token', async () => {
    const { baton, join } = await deploy();
    const session = await baton.create({ id: 's' });
    const first = await join();
    const { token, fence } = await first.session('s').acquire({ onBehalfOf: 'python-1' });
    await first.close();
    expect((await session.info()).holder).toBe('python-1');

    const handles = [session, (await join()).session('s')];
    await Promise.all(range(10).map((n) => handles[n % 2].lease(token).append(note(n))));
    expect(await session.lease(token).renew()).toEqual({ cancelSeq: 0 });
    expect(session.lease(token).fence).toBe(fence);
    await handles[1].lease(token).release();
    expect(await codeOf(session.lease(token).append(note('late')))).toBe('LEASE_LOST');
    expect((await eventsOf(session)).map(({ n }) => n).sort()).toEqual(range(10));
  });

  test('claim takes one offer, waiting for it if asked', async () => {
    const { baton } = await deploy();
    const terms = { pool: 'chat', onBehalfOf: 'python-1' };
    expect(await baton.claim(terms)).toBeUndefined();
    const waiting = baton.claim({ ...terms, waitMs: 30_000 });
    for (const id of ['a', 'b']) await (await baton.create({ id })).send(input('hi'), { pool: 'chat' });
    const claims = [await waiting, await baton.claim(terms)];
    expect(claims.map(({ lease, offer }) => `${lease.session.id} ${offer.reason}`).sort()).toEqual([
      'a input',
      'b input',
    ]);
    expect(await baton.claim(terms)).toBeUndefined();
  });
});

describe('an idempotency key', () => {
  test('makes each kind of write take effect once and get its first answer, from any host', async () => {
    const { baton, join } = await deploy();
    const other = await join();
    let keys = 0;
    const twice = async (write) => {
      const options = { idempotencyKey: `key-${keys++}` };
      const answers = await Promise.all([write(baton, options), write(other, options)]);
      expect(answers[1], String(write)).toEqual(answers[0]);
      return answers[0];
    };
    const id = await twice(async (host, key) => (await host.create(key)).id);
    await twice((host, key) => host.session(id).append(note(1), { ...key, expectedSeq: 1 }));
    await twice((host, key) => host.session(id).send(input('hi'), key));
    const token = await twice(async (host, key) => (await host.session(id).acquire({ ...key, onBehalfOf: 'c' })).token);
    await twice((host, key) =>
      host
        .session(id)
        .lease(token)
        .append(note(2), { ...key, ack: 3 }),
    );
    await twice((host, key) =>
      host
        .session(id)
        .lease(token)
        .handoff({ ...key, to: { actor: 'bo' } }),
    );
    await twice((host, key) => host.session(id).handoff({ ...key, expectedOwnerVersion: 1, to: { actor: 'cy' } }));
    expect(await eventsOf(baton.session(id))).toEqual([note(1), input('hi'), note(2)]);
    expect((await baton.list()).sessions).toMatchObject([{ id, ownerVersion: 2 }]);
    await twice((host, key) => host.session(id).delete(key));
    expect((await baton.list()).sessions).toEqual([]);
  });

  test('is answered even after the lease is gone', async () => {
    const session = await (await deploy()).baton.create();
    const lease = await session.acquire();
    const first = await lease.append(note(1), { idempotencyKey: 'k' });
    await lease.release();
    expect(await lease.append(note(1), { idempotencyKey: 'k' })).toEqual(first);
    expect(await codeOf(lease.append(note(2), { idempotencyKey: 'new' }))).toBe('LEASE_LOST');
  });

  test('gets the first answer, whether or not the repeat acknowledges input too', async () => {
    const lease = await (await (await deploy()).baton.create()).acquire();
    for (const [idempotencyKey, acks] of Object.entries({ a: [1, undefined], b: [undefined, 1] })) {
      const first = await lease.append(note(1), { idempotencyKey, ack: acks[0] });
      expect(first.firstSeq).toBe(first.lastSeq);
      expect(await lease.append(note(1), { idempotencyKey, ack: acks[1] })).toEqual(first);
    }
  });

  test('of an earlier handoff or broadcast leaves a later lease as it is', async () => {
    const session = await (await deploy()).baton.create();
    const handoff = { to: { actor: 'bo' }, idempotencyKey: 'handoff' };
    const broadcast = { to: [{ actor: 'ann' }, { actor: 'bo' }], idempotencyKey: 'broadcast' };
    const first = await session.acquire();
    await first.broadcast(broadcast);
    await session.cancel();
    await first.handoff(handoff);

    const later = await session.acquire();
    expect(await later.handoff(handoff)).toEqual({ ownerVersion: 2 });
    expect(await later.broadcast(broadcast)).toMatchObject({ ownerVersion: 1 });
    expect(later.ownerVersion).toBe(2);
    await later.append(note('still mine'));
    await later.release();
    expect((await session.info()).holder).toBe(null);
  });

  test("gives a lease's token the write that it repeats", async () => {
    const session = await (await deploy()).baton.create();
    const { token } = await session.acquire({ onBehalfOf: 'client' });
    const [first, repeat] = [session.lease(token), session.lease(token)];
    for (const lease of [first, repeat]) await lease.append(note(1), { idempotencyKey: 'k' });
    expect(first.token).not.toBe(token);
    expect(repeat.token).toBe(first.token);

    await first.release();
    const later = await session.acquire();
    await later.append(note(1), { idempotencyKey: 'k' });
    await later.append(note(2));
  });

  test('is not used up by a refusal, and does not pass to a namesake', async () => {
    const { baton } = await deploy();
    const session = await baton.create({ id: 's' });
    const key = { idempotencyKey: 'k' };
    expect(await codeOf(session.append(note(1), { ...key, expectedSeq: 5 }))).toBe('SEQ_CONFLICT');
    expect(await session.append(note(1), key)).toEqual({ firstSeq: 2, lastSeq: 2 });
    await session.delete(key);
    await baton.create({ id: 's' });
    await session.append(note(2), key);
    await session.delete(key);
    expect(await eventsOf(session)).toEqual([note(2)]);
  });

  test('a history is stored once', async () => {
    const { baton } = await deploy();
    const create = () => baton.create({ idempotencyKey: 'k', events: [note(1)] });
    const [first, second] = [await create(), await create()];
    expect(second.id).toBe(first.id);
    expect(await typesOf(first)).toEqual(['baton.created', 'note', 'baton.published']);
  });

  test("a request's key on its input does not swallow the reply", async () => {
    const session = await (await deploy()).baton.create();
    const key = { idempotencyKey: 'request-81' };
    await session.send(input('hi'), key);
    await session.hold(true, key);
    await (await session.acquire()).append(note('reply'), key);
    expect(await eventsOf(session)).toEqual([input('hi'), note('reply')]);
    expect((await session.info()).held).toBe(true);
  });
});
