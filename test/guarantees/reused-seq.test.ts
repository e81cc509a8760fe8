// After a failover a seq can be another record's. The replica here is cut off, and then promoted behind the same address.
import { expect, onTestFinished, test } from 'vitest';
import { BatonSession } from '../../src/adapters/openai-agents/index.js';
import { startWorkers } from '../../workers/index.js';
import { input, note, refusal } from '../core/shorthand.js';
import { serve } from '../gateway/support.js';
import { collect, deploy } from '../support/deployment.js';
import { startFailover } from '../support/failover.js';
import { says } from '../support/redis-node.js';
import { startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';

const ROLLED_BACK = { reason: 'rolled_back' };
const pending = async (session) => (await collect(session.pendingInput())).map(({ event }) => event.content);

async function setUp() {
  const { url, cutOff, promote } = await startFailover();
  const { baton, api } = await serve({}, { redis: url });
  const session = await baton.create({ id: 's' });
  /** Loses what came after `cutOff`, and gives the first of its numbers to other input. */
  const replace = async () => {
    await promote();
    return baton.session('s').send(input('other'));
  };
  return { baton, api, session, cutOff, replace };
}

test('an acknowledgement does not cover input that took the seq of what the inbox gave', async () => {
  const { session, cutOff, replace } = await setUp();
  const lease = await session.acquire({ ttlMs: 600_000 });
  await cutOff();
  await session.send(input('lost'));
  const [{ seq }] = await collect(lease.inbox());
  expect((await replace()).lastSeq).toBe(seq);
  expect(await refusal(lease.append(note('re: lost'), { ack: seq }))).toMatchObject({
    code: 'LEASE_LOST',
    ...ROLLED_BACK,
  });
  expect(await pending(session)).toEqual(['other']);
});

test('nor of what the holder read by itself', async () => {
  const { baton, session, cutOff, replace } = await setUp();
  const lease = await session.acquire({ ttlMs: 600_000 });
  await cutOff();
  await baton.session('s').send(input('lost'));
  const [{ seq }] = await collect(session.pendingInput());
  await replace();
  expect(await refusal(lease.ack(seq))).toMatchObject(ROLLED_BACK);
  expect(await pending(session)).toEqual(['other']);
});

test('nor over HTTP', async () => {
  const { api, session, cutOff, replace } = await setUp();
  const { lease: first } = (await api('POST', '/v1/sessions/s/lease', { body: { host: 'py', ttlMs: 600_000 } })).json;
  await cutOff();
  await session.send(input('lost'));
  const { records, lease } = (await api('GET', '/v1/sessions/s/input', { lease: first })).json;
  await replace();
  expect((await api('POST', '/v1/sessions/s/input/ack', { lease, body: { seq: records[0].seq } })).json).toMatchObject(
    ROLLED_BACK,
  );
  expect(await pending(session)).toEqual(['other']);
});

test('a cancellation with a lower seq than one that was lost still stops a run', async () => {
  const { session, cutOff, replace } = await setUp();
  const lease = await session.acquire({ ttlMs: 600_000 });
  await cutOff();
  await session.send([1, 2, 3, 4].map(note));
  await session.cancel();
  await lease.renew();
  await replace();
  expect(await lease.run(() => 'not cancelled')).toBe('not cancelled');
  expect(await refusal(lease.run(() => session.cancel()))).toMatchObject({ code: 'CANCELLED' });
});

test.each([
  ['archived', (session, seq) => session.archived(seq)],
  ['read', (session, seq) => collect(session.read({ after: seq }))],
  ['append', (session, seq) => session.append(note(1), { expectedSeq: seq })],
  ['annotate', (session, seq) => session.annotate({ seq, text: 'x', author: 'ann' })],
  ['fork', (session, seq) => session.fork({ at: seq })],
])('%s refuses a seq that its handle was given for a lost record, once', async (_, call) => {
  const { baton, session, cutOff, replace } = await setUp();
  await cutOff();
  const { lastSeq } = await session.send(input('lost'));
  await replace();
  onTestFinished(startWorkers(baton, { only: ['archiver'] }).close);
  expect(await refusal(call(session, lastSeq))).toMatchObject({ code: 'SEQ_CONFLICT', ...ROLLED_BACK });
  await call(session, lastSeq);
});

test.each([
  ['read', (session, seq) => collect(session.read({ after: seq }))],
  ['turns.wait', (session, seq) => session.turns.wait(seq, { timeoutMs: 1_000 })],
])('%s refuses it too when the handle has been used since the failover, but not a seq from then', async (_, call) => {
  const { session, cutOff, replace } = await setUp();
  await cutOff();
  const { firstSeq } = await session.send([input('lost'), input('lost')]);
  await replace();
  await session.info();
  const { lastSeq: fresh } = await session.send(input('new'));
  await session.turns.stop({ turn: fresh });
  await call(session, fresh);
  expect(await refusal(call(session, firstSeq))).toMatchObject(ROLLED_BACK);
});

test("archived notices the loss of a lease's append, and passes a record that survived", async () => {
  const { baton, session, cutOff, replace } = await setUp();
  const lease = await session.acquire({ ttlMs: 600_000 });
  const kept = await lease.append(note('kept'));
  await cutOff();
  const lost = await lease.append(note('lost'));
  await replace();
  onTestFinished(startWorkers(baton, { only: ['archiver'] }).close);
  await session.archived(kept.lastSeq);
  expect(await refusal(session.archived(lost.lastSeq))).toMatchObject(ROLLED_BACK);
});

test('a reader elsewhere notices by the time of its last record', async () => {
  const { api, session, cutOff, replace } = await setUp();
  await cutOff();
  await session.send(input('lost'));
  const [kept, lost] = await collect(session.read());
  await replace();
  for (const path of ['events?after', 'stream?offset']) {
    const read = ({ seq, ts }) => api('GET', `/v1/sessions/s/${path}=${seq}&afterTs=${ts}`);
    expect([(await read(kept)).status, (await read(lost)).status]).toEqual([200, 409]);
  }
});

test('an adapter reads its history again', async () => {
  const { baton, cutOff, replace } = await setUp();
  const history = new BatonSession(baton, { sessionId: 's' });
  const item = (content: string) => ({ role: 'user' as const, content });
  await history.addItems([item('kept')]);
  await cutOff();
  await history.addItems([item('lost'), item('lost too')]);
  expect(await history.getItems()).toHaveLength(3);
  await replace();
  expect(await history.getItems()).toEqual([item('kept')]);
});

test('a handoff whose lock is lost is rejected, and its preparation undone', async () => {
  const { session, cutOff, replace } = await setUp();
  await cutOff();
  let undone = false;
  const prepare = async ({ undo }) => {
    undo(() => (undone = true));
    await session.info();
    await replace();
  };
  expect(await refusal(session.handoff({ to: { actor: 'bo' }, expectedOwnerVersion: 0, prepare }))).toMatchObject({
    code: 'HANDOFF_REJECTED',
    ...ROLLED_BACK,
  });
  expect(undone).toBe(true);
});

test('the inbox does not wait for a replica', async () => {
  const primary = await startStandalone();
  const replica = await startStandalone({ args: ['--replicaof', '127.0.0.1', String(primary.port)] });
  await until(() => says(primary, 'state=online', 'INFO', 'replication'));
  const { baton, join } = await deploy({ redis: primary.url });
  const session = await baton.create({ id: 's' });
  const host = await join({ durability: 'replicated', timeoutMs: 2_000 });
  const lease = await host.session('s').acquire({ ttlMs: 600_000 });
  await replica.kill('SIGSTOP');
  await session.send(input('hi'));
  expect(await collect(lease.inbox())).toMatchObject([{ event: input('hi') }]);
  await replica.kill('SIGCONT');
});
