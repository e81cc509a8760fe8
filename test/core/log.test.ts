import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { workOnce } from '../../workers/index.js';
import { collect, deploy, eventsOf } from '../support/deployment.js';
import { until } from '../support/until.js';
import { codeOf, input, laterThan, note, range, refusal, segmentsOf, treeOf } from './shorthand.js';

const seqs = async (records) => (await collect<{ seq: number }>(records)).map(({ seq }) => seq);

describe('creating', () => {
  test('a new session is idle, unowned and named by a UUIDv7', async () => {
    const { baton } = await deploy();
    const session = await baton.create();
    expect(session.id).toMatch(/^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/);
    expect(await session.info()).toMatchObject({
      id: session.id,
      tenant: 'default',
      project: 'default',
      status: 'idle',
      ownerVersion: 0,
      holder: null,
      currentActor: null,
      previousActors: [],
      lastSeq: 1,
      archivedSeq: 0,
    });
  });

  test('of many creates of one id, one succeeds, and `open` takes either outcome', async () => {
    const { baton } = await deploy();
    const outcomes = await Promise.allSettled(range(8).map((n) => baton.create({ id: 's', metadata: { n } })));
    const winner = outcomes.findIndex(({ status }) => status === 'fulfilled');
    expect(outcomes.flatMap((each) => (each.status === 'rejected' ? [each.reason.code] : []))).toEqual(
      Array(7).fill('ALREADY_EXISTS'),
    );
    expect((await (await baton.open({ id: 's' })).info()).metadata).toEqual({ n: winner });
    expect((await (await baton.open({ id: 't' })).info()).lastSeq).toBe(1);
  });

  test('`open` with a history resolves only once the session is there, whoever made it', async () => {
    const { baton } = await deploy();
    const long = range(20).map((n) => ({ ...note(n), filler: 'x'.repeat(200_000) }));
    let rival: Promise<unknown>;
    async function* displaced() {
      await new Promise<void>((begun) => {
        function* history() {
          begun();
          yield* long;
        }
        rival = baton.open({ id: 's', events: history() });
      });
      yield note('displaced');
    }
    const session = await baton.open({ id: 's', events: displaced() });
    expect((await eventsOf(session)).map(({ n }) => n)).toEqual(range(20));
    await rival;
  });

  test('`open` fails when the history that displaced its own has failed', async () => {
    const { baton } = await deploy();
    async function* displaced() {
      await refusal(baton.create({ id: 's', events: [{} as never] }));
      yield note(1);
    }
    expect(await refusal(baton.open({ id: 's', events: displaced() }))).toMatchObject({ reason: 'draft_lost' });
  });

  test('a session with a history appears whole or not at all', async () => {
    const { baton } = await deploy();
    const filler = 'x'.repeat(100_000);
    async function* history(last: object) {
      for (const n of range(6)) yield { ...note(n), filler };
      expect(await codeOf(baton.session('s').info())).toBe('NOT_FOUND');
      expect(await codeOf(collect(baton.session('s').read()))).toBe('NOT_FOUND');
      expect((await baton.list()).sessions).toEqual([]);
      yield last as never;
    }
    expect(await refusal(baton.create({ id: 's', events: history({}) }))).toMatchObject({ path: 'events[6].type' });
    const session = await baton.create({ id: 's', events: history(note(6)) });
    expect((await eventsOf(session)).map(({ n }) => n)).toEqual(range(7));
  });

  test('a missing session is NOT_FOUND to every call', async () => {
    const session = (await deploy()).baton.session('missing');
    for (const call of [
      () => session.info(),
      () => collect(session.read()),
      () => collect(session.read({ follow: true })),
      () => session.append(note(1)),
      () => session.send(input('hi')),
      () => session.acquire(),
      () => session.handoff({ expectedOwnerVersion: 0, to: { actor: 'bo' } }),
      () => session.hold(),
      () => session.archived(),
      () => session.verify(),
      () => session.delete(),
    ]) {
      expect(await refusal(call), String(call)).toMatchObject({ code: 'NOT_FOUND', session: 'missing' });
    }
  });
});

describe('appending', () => {
  test('seqs run on without a gap, and a batch keeps together among racing writers', async () => {
    const { baton, join } = await deploy();
    const session = await baton.create({ id: 's' });
    const writers = [session, (await join()).session('s')];
    const answers = await Promise.all(range(20).map((n) => writers[n % 2].append([note(n), note(n), note(n)])));
    const records = await collect(session.read());
    expect(records.map(({ seq }) => seq)).toEqual(range(61, 1));
    for (const [n, { firstSeq, lastSeq }] of answers.entries()) {
      expect(records.slice(firstSeq - 1, lastSeq).map(({ event }) => event)).toEqual([note(n), note(n), note(n)]);
    }
    expect(records[1]).toEqual({ seq: 2, ts: expect.any(String), ownerVersion: 0, event: expect.anything() });
    expect(new Date(records[1].ts).toISOString()).toBe(records[1].ts);
  });

  test('expectedSeq lets one of two writers in', async () => {
    const session = await (await deploy()).baton.create();
    await session.append(note('first'), { expectedSeq: 1 });
    expect(await refusal(session.append(note('second'), { expectedSeq: 1 }))).toMatchObject({
      code: 'SEQ_CONFLICT',
      expected: 1,
      actual: 2,
    });
    expect(await eventsOf(session)).toEqual([note('first')]);
  });

  test('awkward values come back as they went in, from Redis and from the archive', async () => {
    const { baton } = await deploy();
    const metadata = { nul: 'a\u0000b', half: '\ud83d', empty: [], big: 2 ** 53 - 1 };
    const events = [
      input('ends in half an emoji \ud83d'),
      input('a\u0000b'),
      { type: 'x', text: 'lines\n\r\u2028\u0085\ufeff "quoted" \\ \n{"seq":1,', trailing: ' ' },
      { type: 'x', z: 1, a: [[], {}, null], numbers: [2 ** 53 - 1, 0.1 + 0.2, 1e-300, 1e21] },
      { type: 'x', seq: 9, ts: 'mine', chain: '0'.repeat(32), from: 'me' },
      JSON.parse('{"type":"constructor","__proto__":{"polluted":true}}'),
      { type: 'tool_use', id: '\ud83d', name: '__proto__\udc00' },
    ];
    const session = await baton.create({ metadata });
    await session.append(events);
    const hot = await collect(session.read());
    expect(JSON.stringify(await eventsOf(session))).toBe(JSON.stringify(events));
    expect((await session.info()).metadata).toEqual(metadata);

    await baton.project().configure({ retention: { coldAfterMs: 0 } });
    await workOnce(baton);
    expect(await session.info()).toMatchObject({ cold: true, metadata, summary: { title: events[0].content } });
    expect(JSON.stringify(await collect(session.read()))).toBe(JSON.stringify(hot));
    expect((await session.verify()).problems).toEqual([]);
  });

  test('the order of appending holds, whatever times the events give', async () => {
    const session = await (await deploy()).baton.create();
    const events = [
      { type: 'tool_use', id: 'a', name: 'ls', ts: '2026-01-02T00:00:00Z' },
      { type: 'tool_result', id: 'a', ts: '2026-01-02T00:00:00Z' },
      { type: 'note', ts: '2026-01-01T00:00:00Z' },
    ];
    for (const event of events) await session.append(event);
    expect(await eventsOf(session)).toEqual(events);
  });

  test('a write moves neither the creation time nor the place in the list', async () => {
    const { baton } = await deploy();
    const older = await baton.create({ id: 'older' });
    await baton.create({ id: 'newer' });
    const { createdAt, summary } = await older.info();
    await laterThan(older, createdAt);
    expect(await older.info()).toMatchObject({ createdAt, summary: { startedAt: summary.startedAt } });
    expect((await baton.list()).sessions.map(({ id }) => id)).toEqual(['newer', 'older']);
  });
});

describe('reading', () => {
  test('after, limit and types select alike on both sides of the watermark', async () => {
    const { baton } = await deploy();
    const session = await baton.create();
    const batch = range(5).map((n) => (n % 2 ? input('hi') : { ...note(n), inner: { type: 'user_input' } }));
    await session.append(batch);
    await workOnce(baton);
    await session.append(batch);
    for (const after of range(13)) {
      expect(await seqs(session.read({ after }))).toEqual(range(11, 1).slice(after));
      expect(await seqs(session.read({ after, limit: 3 }))).toEqual(range(11, 1).slice(after, after + 3));
    }
    expect(await seqs(session.read({ types: ['user_input'] }))).toEqual([3, 5, 8, 10]);
    expect(await seqs(session.read({ types: ['user_input'], after: 3, limit: 2 }))).toEqual([5, 8]);
    expect(await seqs(session.read({ limit: 0 }))).toEqual([]);
  });

  test('a read ends where the log ended when it began', async () => {
    const session = await (await deploy()).baton.create();
    await session.append(note(1));
    let count = 0;
    for await (const _ of session.read()) await session.append(note(++count));
    expect(count).toBe(2);
  });

  test('a follower gets the past and then every kind of write, small or large, once and in order', async () => {
    const { baton, join } = await deploy();
    const session = await baton.create({ id: 's' });
    const stop = new AbortController();
    const seen = [];
    const following = (async () => {
      for await (const record of (await join()).session('s').read({ follow: true, signal: stop.signal })) {
        seen.push(record);
      }
    })();
    await until(() => seen.length === 1);
    const lease = await session.acquire();
    for (const n of range(30)) {
      await Promise.all([
        lease.append({ ...note(n), filler: 'x'.repeat(n % 10 ? 1 : 100_000) }),
        session.send(note(n)),
      ]);
    }
    await lease.handoff({ to: { actor: 'bo' } });
    const all = await collect(session.read());
    await until(() => seen.length >= all.length);
    stop.abort();
    await following;
    expect(seen).toEqual(all);
  });

  test('a follower ends quietly at close, and with NOT_FOUND at a delete', async () => {
    const { baton, join } = await deploy();
    const session = await baton.create({ id: 's' });
    const other = await join();
    const [closed, deleted] = [other.session('s').read({ follow: true }), session.read({ follow: true })];
    await Promise.all([closed.next(), deleted.next()]);
    const [ending, failing] = [closed.next(), codeOf(deleted.next())];
    await other.close();
    expect((await ending).done).toBe(true);
    await session.delete();
    expect(await failing).toBe('NOT_FOUND');
  });

  test('a reader never crosses into a namesake', async () => {
    const { baton } = await deploy();
    const session = await baton.create({ id: 's' });
    await workOnce(baton);
    await session.append(note('old'));
    const reader = session.read();
    await reader.next();
    await session.delete();
    await (await baton.create({ id: 's' })).append([note('new'), note('new')]);
    expect(await codeOf(reader.next())).toBe('NOT_FOUND');
  });
});

describe('deleting', () => {
  test('fences the holder, removes the files and frees the id', async () => {
    const { baton, archive } = await deploy();
    const session = await baton.create({ id: 's' });
    const lease = await session.acquire({ pool: 'chat' });
    await lease.append(input('secret'));
    await workOnce(baton);
    expect(segmentsOf(archive, 's')).toHaveLength(1);

    await session.delete();
    expect(await codeOf(session.info())).toBe('NOT_FOUND');
    expect((await baton.list()).sessions).toEqual([]);
    expect(segmentsOf(archive, 's')).toEqual([]);

    await baton.create({ id: 's' });
    expect(await codeOf(lease.append(note('late')))).toBe('LEASE_LOST');
    expect(await session.info()).toMatchObject({ lastSeq: 1, pool: null, summary: { title: '' } });
    expect((await session.acquire()).fence).toBeGreaterThan(lease.fence);
  });

  test('an archive that fails after the fence is no refusal, and the reaper finishes', async () => {
    const { baton, archive } = await deploy();
    const session = await baton.create({ id: 's' });
    await workOnce(baton);
    const tombstones = join(String(archive), 'default', 'deleted');
    writeFileSync(tombstones, 'a file where the folder belongs');
    expect(await refusal(session.delete())).toMatchObject({ code: 'OUTCOME_UNKNOWN', reason: 'files_remain' });
    expect(await codeOf(session.info())).toBe('NOT_FOUND');
    rmSync(tombstones);
    await workOnce(baton);
    expect(segmentsOf(archive, 's')).toEqual([]);
  });

  test('a hold stands in the way until it is lifted', async () => {
    const session = await (await deploy()).baton.create();
    await session.hold();
    expect(await refusal(session.delete())).toMatchObject({ code: 'SESSION_LOCKED', reason: 'held' });
    expect(await session.info()).toMatchObject({ held: true, pendingInput: false });
    await session.hold(false);
    await session.delete();
    expect(await codeOf(session.info())).toBe('NOT_FOUND');
  });
});

describe('names', () => {
  const ODD = [
    ...['s', '{}', 'a}b{c', '../x', '..', '.', 'Ünï', 'U\u0308nï', 'A', 'a', 'a b', 'a%20b', 'a/b', 'a\\b', 'a~b', '~'],
    ...['a\nb', 'a\u0000b', '*', '-rf', 'project/default', 'deleted', '.tmp', '__proto__', '😀', 'é'.repeat(256)],
  ];

  test('odd ids work and stay distinct, in Redis and in the archive', async () => {
    const { baton, archive } = await deploy();
    await baton.project().configure({ retention: { coldAfterMs: 0 } });
    for (const id of ODD) {
      const lease = await (await baton.create({ id })).acquire();
      await lease.append(note(id));
      expect(await lease.handoff({ to: { actor: id } })).toEqual({ ownerVersion: 1 });
    }
    const report = await workOnce(baton);
    expect(report.failures).toEqual([]);
    expect(report.retention.map(({ session }) => session).sort()).toEqual(ODD.toSorted());
    const { sessions } = await baton.list();
    expect(sessions.map(({ id, currentActor }) => [id, currentActor])).toEqual(ODD.toReversed().map((id) => [id, id]));
    for (const id of ODD) expect(await eventsOf(baton.session(id))).toEqual([note(id)]);

    const paths = treeOf(archive);
    expect(paths.filter((path) => path.endsWith('.jsonl'))).toHaveLength(ODD.length + 1);
    expect(paths.filter((path) => !/^[a-z0-9._/\\-]+$/.test(path))).toEqual([]);
  });

  test('odd names work for namespaces, tenants, projects, pools and hosts', async () => {
    const name = `a} {b/ü%20\n:${Math.random()}`;
    const { baton } = await deploy({ namespace: name, tenant: name, host: name });
    await baton.project(name).configure({ retention: { deleteAfterMs: 0 } });
    const session = await baton.create({ id: name, project: name });
    baton.serve({ pool: name }, async (lease) => {
      for await (const { seq } of lease.inbox()) await lease.append(note(name), { ack: seq });
    });
    await session.send(input('hi'), { pool: name });
    await until(async () => (await collect(session.read({ types: ['baton.released'] }))).length);
    expect(await eventsOf(session)).toEqual([input('hi'), note(name)]);
    expect(await baton.hosts()).toMatchObject([{ host: name, pools: [name] }]);
    expect((await workOnce(baton)).retention).toEqual([
      { action: 'delete', tenant: name, project: name, session: name },
    ]);
  });
});
