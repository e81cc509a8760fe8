// Scripts fail here because something other than Baton has changed its keys.
import { beforeAll, expect, test } from 'vitest';
import { Baton } from '../../src/api/baton.js';
import { fieldIs } from '../../src/model/fields.js';
import { input, note, refusal } from '../core/shorthand.js';
import { deploy, eventsOf } from '../support/deployment.js';
import { type RedisNode, startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';

let node: RedisNode;
beforeAll(async () => {
  node = await startStandalone();
});

async function setUp(options = {}) {
  const { baton } = await deploy({ redis: node.url });
  const session = await baton.create({ id: 's', ...options });
  const { store } = Baton.runtimeOf(baton);
  const ref = store.keys.session('default', 's');
  const stored = () => Promise.all([node.client().hgetall(ref.record), node.client().xlen(ref.stream)]);
  return { baton, session, store, ref, stored };
}

test('an error in working out the index entries comes before the first write', async () => {
  const { session, ref, stored } = await setUp({ lifecycle: 'coder' });
  await node.client().hset(ref.record, 'state', 'unheard-of');
  const before = await stored();
  expect(await refusal(session.acquire())).toMatchObject({ code: 'UNAVAILABLE', reason: 'script_failed' });
  expect(await stored()).toEqual(before);
});

test("an error in an append's effects stores nothing of it, and spares the others of its call", async () => {
  const { baton, session, ref, stored } = await setUp();
  // Nothing renews this one, so its record stays as it is.
  const lease = await session.acquire({ onBehalfOf: 'pod', ttlMs: 600_000 });
  const other = await (await baton.create()).acquire();
  await node.client().hset(ref.record, 'toolBreakdown', '{');
  const before = await stored();
  const [failed] = await Promise.all([refusal(lease.append({ type: 'tool_use', id: 'a' })), other.append(note(1))]);
  expect(failed).toMatchObject({ code: 'UNAVAILABLE', reason: 'script_failed' });
  expect(await stored()).toEqual(before);
  expect(await eventsOf(other.session)).toEqual([note(1)]);
});

test('an error in renewing one lease spares the others of its call', async () => {
  const { baton, session, store, ref } = await setUp();
  const sessions = [session, await baton.create()];
  const [damaged, other] = await Promise.all(sessions.map((each) => each.acquire({ ttlMs: 600_000 })));
  await node.client().hset(ref.record, 'lastWrite', 'no number');
  const leases = [damaged, other].map(({ fence, session: { id } }) => ({
    ref: store.keys.session('default', id),
    fence,
    ackedWrite: 0,
    ttlMs: 600_000,
  }));
  expect(await store.renewEach(leases)).toMatchObject([{ refused: 'SCRIPT_FAILED' }, { cancelSeq: 0 }]);
  expect(await refusal(damaged.renew())).toMatchObject({ code: 'UNAVAILABLE', reason: 'script_failed' });
  await node.client().hdel(ref.record, 'lastWrite');
});

test('a lease that the script cannot renew is given up when its time is over', async () => {
  const { session, ref } = await setUp();
  const lease = await session.acquire({ ttlMs: 600 });
  await node.client().hset(ref.record, 'lastWrite', 'no number');
  await until(() => lease.signal.aborted);
  expect(lease.signal.reason).toMatchObject({ code: 'LEASE_LOST', reason: 'expired' });
});

test('a field that is not declared is an error, and does not read as absent', async () => {
  const { store, ref } = await setUp();
  const batch = { count: 1, events: JSON.stringify(note(1)), effects: [] };
  const { message } = await refusal(store.run('write', ref, { expect: [fieldIs('holdr', undefined)] }, { batch }));
  expect(message).toContain('the record has no field holdr');
});

test('an error after the first write is an unknown outcome', async () => {
  const other = await setUp();
  const appending = await other.session.acquire();
  await node.client().xadd(other.ref.stream, '99-0', 'not', 'ours');
  expect(await refusal(appending.append(note(1)))).toMatchObject({ code: 'OUTCOME_UNKNOWN', reason: 'script_failed' });

  const { session, ref } = await setUp();
  const lease = await session.acquire();
  await node.client().set(ref.partition.index, 'no sorted set');
  expect(await refusal(lease.ask('Go?'))).toMatchObject({ code: 'OUTCOME_UNKNOWN', reason: 'script_failed' });
});

test('serve counts it as an attempt', async () => {
  const { baton, session, ref } = await setUp();
  await node.client().hset(ref.record, 'toolBreakdown', '{');
  baton.serve({ pool: 'chat', maxAttempts: 2 }, (lease) => lease.append({ type: 'tool_use', id: 'a' }));
  await session.send(input('hi'), { pool: 'chat' });
  expect(await until(() => node.client().hget(ref.record, 'failure'))).toContain('A script failed');
});

test("a holder's write that touches an indexed field updates the index, with no condition given", async () => {
  const { baton, session } = await setUp();
  await (await session.acquire()).ask('Go?');
  expect((await baton.list({ waiting: true })).sessions).toMatchObject([{ id: 's' }]);
});
