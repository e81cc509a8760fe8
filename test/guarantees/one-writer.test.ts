import { expect, test } from 'vitest';
import { codeOf, input, mortalLease, note, range } from '../core/shorthand.js';
import { collect, eventsOf } from '../support/deployment.js';
import { until } from '../support/until.js';
import { answerAs, useRig } from './rig.js';

const rig = useRig();

test('one writer: Redis refuses a host that was stopped past its lease', async () => {
  const { baton, spawn } = await rig();
  const ids = ['plain', 'keyed', 'handing'];
  const sessions = await Promise.all(ids.map((id) => baton.create({ id })));
  const host = await spawn();
  host.run('sleepwalk', { ids, ttlMs: 1_500 });
  await host.next('stopping');
  const leases = await Promise.all(sessions.map((session) => session.acquire({ waitMs: 30_000 })));

  host.signal('SIGCONT');
  expect((await host.next('done')).value).toMatchObject({
    outcomes: Array(3).fill({ code: 'LEASE_LOST' }),
    aborted: [true, true, true],
  });
  for (const lease of leases) {
    await lease.append(note('successor'));
    expect(await eventsOf(lease.session)).toEqual([note('awake'), note('successor')]);
    expect(await lease.session.info()).toMatchObject({ ownerVersion: 1, currentActor: null });
  }
});

test('one writer: a write that was under way at a takeover is refused when it arrives', async () => {
  const { baton, join, proxy } = await rig();
  const session = await baton.create({ id: 's' });
  const { lease, expire } = await mortalLease(session);
  const remote = (await join({ redis: proxy.url })).session('s');
  const held = proxy.holdNextRequest('delayed');
  const write = codeOf(remote.lease(lease.token).append(note('delayed')));
  const { deliver } = await held;
  const expired = session.acquire({ waitMs: 30_000 });
  await expire();
  await expired;
  await deliver();
  expect(await write).toBe('LEASE_LOST');
  expect(await eventsOf(session)).toEqual([]);
});

test('one writer: a host that is cut off gives up before another is let in', async () => {
  const { baton, join, proxy } = await rig();
  const session = await baton.create({ id: 's' });
  const lease = await (await join({ redis: proxy.url })).session('s').acquire({ ttlMs: 1_000 });
  proxy.blackhole();
  await session.acquire({ waitMs: 30_000 });
  expect(lease.signal.reason).toMatchObject({ code: 'LEASE_LOST', reason: 'expired' });
  await proxy.accept();
});

test('one winner: eight processes race from one version', async () => {
  const { baton, spawn } = await rig();
  const hosts = await Promise.all(range(8).map((n) => spawn({ host: `host-${n}` })));
  /** The hosts whose job succeeded. The others must have been refused with one of `codes`. */
  const race = async (jobOf: (n: number) => string, terms: object, codes: string[]) => {
    for (const [n, host] of hosts.entries()) host.run(jobOf(n), terms);
    const outcomes = await Promise.all(hosts.map((host) => host.next('done')));
    expect(outcomes.filter(({ code }) => code && !codes.includes(code))).toEqual([]);
    return outcomes.flatMap(({ value }, n) => (value ? [{ host: `host-${n}`, job: jobOf(n) }] : []));
  };

  const session = await baton.create({ id: 's' });
  for (const version of range(10)) {
    const winners = await race(() => 'handoff', { id: 's', version }, ['VERSION_CONFLICT']);
    expect(winners).toHaveLength(1);
    const { ownerVersion, currentActor, lastSeq } = await session.info();
    expect([ownerVersion, currentActor]).toEqual([version + 1, winners[0].host]);
    expect(await race(() => 'append', { id: 's', expectedSeq: lastSeq }, ['SEQ_CONFLICT'])).toHaveLength(1);
  }

  const jobs = ['handoff', 'acquire', 'claim'];
  for (const round of range(12)) {
    const id = `orphan-${round}`;
    const orphan = await baton.create({ id });
    await (await mortalLease(orphan, { pool: id })).expire();
    const terms = { id, pool: id, version: 0 };
    const succeeded = await race((n) => jobs[(n + round) % 3], terms, ['VERSION_CONFLICT', 'LEASE_HELD']);
    const events = (await collect(orphan.read())).map(({ event }) => event);
    const takeovers = events.filter(({ reason }) => reason === 'takeover');
    // After a handoff the session is free, so one host may acquire it without changing the version.
    expect(succeeded.filter(({ job }) => job === 'handoff').length + takeovers.length).toBe(1);
    expect(succeeded.filter(({ job }) => job !== 'handoff')).toHaveLength(1);
    expect((await orphan.info()).ownerVersion).toBe(1);
  }
});

test('acknowledged means stored: a writer is killed at full speed', async () => {
  const { baton, spawn } = await rig();
  const session = await baton.create({ id: 's' });
  const host = await spawn();
  host.run('write', { id: 's', ttlMs: 1_500 });
  await until(() => host.messages.length > 200);
  await host.stop();
  await session.acquire({ waitMs: 30_000 });

  const records = await collect(session.read());
  expect(records.map(({ seq }) => seq)).toEqual(range(records.length, 1));
  const events = await eventsOf(session);
  const batch = (n: number) => range(3).map((part) => ({ ...note(n), part }));
  expect(events).toEqual(range(Math.ceil(events.length / 3)).flatMap(batch));
  for (const { n, firstSeq, lastSeq } of host.messages.filter(({ type }) => type === 'acknowledged')) {
    expect(records.slice(firstSeq - 1, lastSeq).map(({ event }) => event)).toEqual(batch(n));
  }
});

test("tenants are apart: a killed host's session goes only to its own tenant's pool", async () => {
  const { baton, spawn } = await rig();
  const [acme, globex] = [baton.tenant('acme'), baton.tenant('globex')];
  const [mine, theirs] = [await acme.create({ id: 's' }), await globex.create({ id: 's' })];
  await mine.send(input('secret'), { pool: 'chat' });
  const host = await spawn({ tenant: 'acme' });
  host.run('serve', { pool: 'chat', ttlMs: 1_000 });
  await host.next('at');
  await host.stop();
  await until(async () => (await acme.offers()).length);

  globex.serve({ pool: 'chat' }, answerAs('globex'));
  await theirs.send(input('hello'), { pool: 'chat' });
  await until(async () => !(await theirs.info()).pendingInput);
  acme.serve({ pool: 'chat' }, answerAs('acme'));
  await until(async () => !(await mine.info()).pendingInput);
  expect(await eventsOf(mine)).toEqual([input('secret'), { type: 'answer', by: 'acme' }]);
  expect(await eventsOf(theirs)).toEqual([input('hello'), { type: 'answer', by: 'globex' }]);
});
