// The calls, shapes and limits that never change, used as a program that installed the package would.
import assert from 'node:assert/strict';
import { BatonError, connect } from 'agent-baton';
import { workOnce } from 'agent-baton/workers';
import { Redis } from 'ioredis';

const place = JSON.parse(process.argv[2]);
const same = assert.deepEqual;
const refused = (call, facts) =>
  assert.rejects(
    async () => call(),
    (error) => {
      assert(error instanceof BatonError);
      same(Object.fromEntries(Object.keys(facts).map((fact) => [fact, error[fact]])), facts);
      return true;
    },
  );
async function all(records) {
  const found = [];
  for await (const record of records) found.push(record);
  return found;
}

const baton = await connect({ ...place, tenant: 'acme', host: 'pod-1' });
const session = await baton.create({ id: 'fix-login' });
const unnamed = await baton.create({ project: 'web', actor: 'ann', metadata: { ticket: 7 } });
assert.match(unnamed.id, /^[0-9a-f]{8}-[0-9a-f]{4}-7/);
same(await baton.session('fix-login').info(), await session.info());
await refused(() => baton.create({ id: 'fix-login' }), { code: 'ALREADY_EXISTS' });
await refused(() => baton.tenant('globex').session('fix-login').info(), { code: 'NOT_FOUND' });
same(await baton.list({ limit: 50 }), { sessions: [await unnamed.info(), await session.info()] });
const { cursor } = await baton.list({ limit: 1 });
same((await baton.list({ limit: 1, cursor })).sessions, [await session.info()]);

// Owning a session.
const client = new Redis(place.redis);
const gpu = await connect({ ...place, redis: client, tenant: 'acme' });
const lease = await session.acquire({ ttlMs: 15_000, waitMs: 0 });
await refused(() => gpu.session('fix-login').acquire(), { code: 'LEASE_HELD', holder: 'pod-1' });
same(await lease.append({ type: 'user_input', content: 'hi' }), { firstSeq: 3, lastSeq: 3 });
same(await lease.append([{ type: 'a' }, { type: 'b' }]), { firstSeq: 4, lastSeq: 5 });
await refused(() => lease.append({ type: 'baton.mine' }), { code: 'INVALID_INPUT' });
await refused(() => lease.handoff({ to: { pool: 'gpu' }, timeoutMs: 1 }), { code: 'HANDOFF_TIMEOUT' });
const offers = [];
const gpuServer = gpu.serve({ pool: 'gpu', ttlMs: 15_000, tenants: ['acme'] }, (_, offer) => offers.push(offer));
same(await lease.handoff({ to: { pool: 'gpu' }, note: 'needs a GPU', timeoutMs: 30_000 }), { ownerVersion: 1 });
await refused(() => lease.append({ type: 'late' }), { code: 'LEASE_LOST' });
same(await lease.release(), undefined);
await gpuServer.close();
same(offers, [{ reason: 'handoff', fromHost: 'pod-1', note: 'needs a GPU' }]);
await gpu.close();
same(await client.quit(), 'OK');

// Input and serving.
const send = () =>
  session.send({ type: 'user_input', content: 'and the tests?' }, { pool: 'chat', idempotencyKey: 'req-81' });
same(await send(), await send());
const reply = async ({ event }) => ({ type: 'llm_response', content: `re: ${event.content}` });
const server = baton.serve({ pool: 'chat', concurrency: 8 }, async (lease, offer) => {
  offers.push({ ...offer, id: lease.session.id });
  for await (const input of lease.inbox()) await lease.append(await reply(input), { ack: input.seq });
});
const [answer] = await all(session.read({ follow: true, types: ['llm_response'], limit: 1 }));
same(answer.event, { type: 'llm_response', content: 're: and the tests?' });
same(await server.close({ graceMs: 20_000 }), undefined);
same(offers.slice(1), [{ reason: 'input', id: 'fix-login' }]);

// Reading, and writing without a lease.
const records = await all(session.read({ after: 0, follow: false }));
for (const [index, { seq, ts, ownerVersion, event, from: _, ...rest }] of records.entries()) {
  same(
    [seq, ts, typeof ownerVersion, typeof event.type, rest],
    [index + 1, new Date(ts).toISOString(), 'number', 'string', {}],
  );
}
same(await all(session.read({ signal: AbortSignal.abort() })), []);
const { id, project, status, ownerVersion, holder, currentActor, previousActors, lastSeq, archivedSeq, summary } =
  await session.info();
same(
  [id, project, status, ownerVersion, holder, currentActor, previousActors, lastSeq, archivedSeq, summary.title],
  ['fix-login', 'default', 'idle', 1, null, null, [], records.length, 0, 'hi'],
);
const append = () => session.append([{ type: 'a' }], { expectedSeq: lastSeq });
same(await append(), { firstSeq: lastSeq + 1, lastSeq: lastSeq + 1 });
await refused(append, { code: 'SEQ_CONFLICT' });
const prepare = () => refused(() => session.acquire(), { code: 'SESSION_LOCKED' });
const handoff = () => session.handoff({ expectedOwnerVersion: 1, to: { actor: 'bo' }, prepare });
same(await handoff(), { ownerVersion: 2 });
await refused(handoff, { code: 'VERSION_CONFLICT', expected: 1, actual: 2 });
const disposable = await session.acquire({ pool: 'chat', actor: 'bo' });
await disposable[Symbol.asyncDispose]();
same((await session.info()).holder, null);

// Limits, at them and one past.
const ofBytes = (bytes) => ({ type: 'a', text: 'x'.repeat(bytes - '{"type":"a","text":""}'.length) });
await session.append(ofBytes(16 * 2 ** 20));
await refused(() => session.append(ofBytes(16 * 2 ** 20 + 1)), { code: 'TOO_LARGE' });
await session.append(Array(10_000).fill({ type: 'a' }));
await refused(() => session.append(Array(10_001).fill({ type: 'a' })), { code: 'TOO_LARGE' });
await refused(() => baton.create({ id: 'x'.repeat(513) }), { code: 'TOO_LARGE' });
for (const id of ['', '\ud83d']) await refused(() => baton.create({ id }), { code: 'INVALID_INPUT' });
same(await session.delete(), undefined);
await refused(() => session.info(), { code: 'NOT_FOUND' });

const ids = ['../x', 'a}b{c', 'Ünï', 'A', 'a', 'x'.repeat(512)];
for (const id of ids) await (await baton.create({ id })).append({ type: 'name', id });
same((await workOnce(baton)).failures, []);
for (const id of ids) {
  same((await baton.session(id).info()).archivedSeq, 2);
  same((await all(baton.session(id).read({ after: 1 })))[0].event, { type: 'name', id });
}

await baton.close();
console.log('kept');
