import { expect, test } from 'vitest';
import { connect } from '../../src/index.js';
import { startWorkers, workOnce } from '../../workers/index.js';
import { collect, deploy, eventsOf } from '../support/deployment.js';
import { scratchFolder } from '../support/servers.js';
import { codeOf, input, note, range, refusal } from './shorthand.js';

const MiB = 1024 * 1024;
const cyclic = { type: 'x', a: { b: {} } };
cyclic.a.b = cyclic.a;

const BAD_EVENTS = [
  [null, 'events[1]'],
  ['text', 'events[1]'],
  [[], 'events[1]'],
  [{}, 'events[1].type'],
  [{ type: 7 }, 'events[1].type'],
  [{ type: '' }, 'events[1].type'],
  [{ type: 'baton.acked', seq: 1 }, 'events[1].type'],
  [{ type: 'user_input' }, 'events[1].content'],
  [{ type: 'tool_result', content: 'ok' }, 'events[1].id'],
  [{ type: 'llm_response', content: '', usage: { input: -1 } }, 'events[1].usage.input'],
  [{ type: 'in_flight_start', context: 'x'.repeat(501) }, 'events[1].context'],
  [{ type: 'x', deep: [{ 'odd key': 1n }] }, 'events[1].deep[0]["odd key"]'],
  [{ type: 'x', n: Number.NaN }, 'events[1].n'],
  [{ type: 'x', list: [undefined] }, 'events[1].list[0]'],
  [{ type: 'x', call() {} }, 'events[1].call'],
  [{ type: 'x', when: new Date(0) }, 'events[1].when'],
  [{ type: 'x', map: new Map() }, 'events[1].map'],
  [cyclic, 'events[1].a.b'],
];

test('a bad event refuses its whole batch by its path, and the lease still works', async () => {
  const session = await (await deploy()).baton.create();
  const lease = await session.acquire();
  for (const [event, path] of BAD_EVENTS) {
    const batch = [note('good'), event] as never;
    for (const write of [lease.append(batch), session.send(batch), session.append(batch)].map(refusal)) {
      expect(await write).toMatchObject({ code: 'INVALID_INPUT', path });
    }
  }
  expect(await codeOf(lease.append([]))).toBe('INVALID_INPUT');
  expect(await lease.append(note('after'))).toEqual({ firstSeq: 3, lastSeq: 3 });
});

test('a batch may have 10,000 events and 16 MiB, and no more', async () => {
  const { baton } = await deploy();
  const session = await baton.create();
  const lease = await session.acquire();
  const sized = (bytes: number) => ({ type: 'x', s: 'x'.repeat(bytes - '{"type":"x","s":""}'.length) });
  expect(await refusal(lease.append(range(10_001).map(note)))).toMatchObject({ code: 'TOO_LARGE', limit: 10_000 });
  expect(await refusal(lease.append(sized(16 * MiB + 1)))).toMatchObject({ code: 'TOO_LARGE', limit: 16 * MiB });
  expect(await codeOf(lease.append([sized(9 * MiB), sized(9 * MiB)]))).toBe('TOO_LARGE');

  const calls = range(10_000).map((n) => ({ type: 'tool_use', id: `call-${n}`, name: 'ls' }));
  expect(await lease.append(calls)).toEqual({ firstSeq: 3, lastSeq: 10_002 });
  await lease.append(sized(16 * MiB));
  await workOnce(baton, { only: ['archiver'] });
  expect(await session.info()).toMatchObject({ archivedSeq: 10_003, summary: { toolCallCount: 10_000 } });
  const [last] = await collect(session.read({ after: 10_002 }));
  expect(JSON.stringify(last.event).length).toBe(16 * MiB);
  await session.delete();
});

test('the size limit is a setting, and counts bytes', async () => {
  const session = await (await deploy({ maxBatchBytes: 1_024 })).baton.create();
  expect(await refusal(session.append(input('€'.repeat(400))))).toMatchObject({ code: 'TOO_LARGE', limit: 1_024 });
  await session.append(input('e'.repeat(400)));
  expect(await eventsOf(session)).toHaveLength(1);
});

test('names, nesting and metadata have limits', async () => {
  const { baton } = await deploy();
  expect(await refusal(baton.create({ id: `${'é'.repeat(256)}x` }))).toMatchObject({ code: 'TOO_LARGE', value: 513 });
  expect(await codeOf(baton.create({ metadata: { text: 'x'.repeat(65 * 1024) } }))).toBe('TOO_LARGE');
  const deep = range(100_000).reduce<object>((inner) => ({ inner }), {});
  expect(await codeOf(baton.create({ events: [{ type: 'x', deep }] }))).toBe('TOO_LARGE');
  expect((await baton.list()).sessions).toEqual([]);
});

test('a bad option is named, and nothing is written', async () => {
  const { baton } = await deploy();
  const session = await baton.create();
  const lease = await session.acquire();
  const cases = [
    [() => baton.create({ id: '' }), 'options.id'],
    [() => baton.create({ id: 'half \ud83d' }), 'options.id'],
    [() => baton.create({ metadata: { n: 1n } }), 'metadata.n'],
    [() => baton.create({ actor: { kind: 'robot' } as never }), 'options.actor'],
    [() => baton.session(7 as never), 'id'],
    [() => baton.tenant(''), 'tenant'],
    [() => baton.list({ limit: 0 }), 'options.limit'],
    [() => baton.list({ cursor: 'made up' }), 'options.cursor'],
    [() => baton.list({ since: 'yesterday' }), 'options.since'],
    [() => baton.list({ status: 'busy' as never }), 'options.status'],
    [() => baton.serve({ concurrency: 0 }, () => {}), 'options.concurrency'],
    [() => baton.serve({}, undefined as never), 'handler'],
    [() => baton.project().configure({ retention: { coldAfterMs: -1 } }), 'settings.retention.coldAfterMs'],
    [() => collect(session.read({ after: -1 })), 'options.after'],
    [() => session.acquire({ ttlMs: 0 }), 'options.ttlMs'],
    [() => session.acquire({ ttl: 5 } as never), 'options'],
    [() => session.lease('made up'), 'token'],
    [() => session.send({ type: 'llm_response', content: 'forged' }), 'event.type'],
    [() => session.archived(99), 'seq'],
    [() => session.handoff({ to: { actor: 'bo' } } as never), 'options.expectedOwnerVersion'],
    [() => lease.handoff({ to: {} }), 'options.to'],
    [() => lease.handoff({ to: { host: 'a', pool: 'b' } }), 'options.to'],
    [() => lease.append(note(1), { ack: 1.5 }), 'options.ack'],
    [() => startWorkers(baton, { only: ['janitor' as never] }), 'options.only[0]'],
    [() => connect({ redis: 7 as never }), 'options.redis'],
  ] as const;
  for (const [call, path] of cases) {
    expect(await refusal(call), String(call)).toMatchObject({ code: 'INVALID_INPUT', path });
  }
  expect((await baton.list()).sessions).toMatchObject([{ lastSeq: 2 }]);
});

test("another deployment's archive, or an empty folder, is refused at connect", async () => {
  const { join } = await deploy();
  for (const archive of [scratchFolder(), (await deploy()).archive]) {
    expect(await refusal(join({ archive }))).toMatchObject({ reason: 'wrong_archive', path: archive });
  }
});
