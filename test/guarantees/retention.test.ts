import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { pino } from 'pino';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Baton } from '../../src/api/baton.js';
import { freeze } from '../../src/core/upkeep/freeze.js';
import { restore, startWorkers, workOnce } from '../../workers/index.js';
import { codeOf, input, range } from '../core/shorthand.js';
import { mortal, work } from '../features/history/support.js';
import { deploy } from '../support/deployment.js';
import { startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';

/** A deployment with a Redis to itself, and its log. */
async function alone() {
  const node = await startStandalone();
  const lines: { msg: string; duty: string }[] = [];
  const logger = pino({ level: 'warn' }, { write: (line) => lines.push(JSON.parse(line)) });
  const deployment = await deploy({ redis: node.url, logger });
  const redis = node.client();
  const stat = async (name: string) => Number(new RegExp(`^${name}:(\\d+)`, 'm').exec(await redis.info())?.[1]);
  const archive = String(deployment.archive);
  /** Differs after any write, also one that puts back what was there. */
  const writes = async () => [
    await stat('rdb_changes_since_last_save'),
    readdirSync(archive, { recursive: true }).map((path) => [path, statSync(join(archive, String(path))).ctimeMs]),
  ];
  /** A host announces itself every few seconds, which is a write. */
  const afterHost = () => deployment.baton.close().then(() => deployment.join());
  const start = () => onTestFinished(startWorkers(deployment.baton, { everyMs: 20, flushMs: 0 }).close);
  return { ...deployment, redis, lines, stat, writes, afterHost, start };
}

async function withFinishedChild(baton: Baton, id: string) {
  const lease = await (await baton.create({ id })).acquire();
  const child = await lease.spawn({ name: 'child' });
  const ofChild = await child.acquire();
  await ofChild.report({});
  await ofChild.release();
  await lease.ack((await lease.session.info()).lastSeq);
  return { lease, child };
}

describe('with Redis full', () => {
  test('a policy can be set, running workers make room by it, and then they return to BullMQ', async () => {
    const { baton, redis, lines, stat, start } = await alone();
    const metadata = { text: 'x'.repeat(60_000) };
    for (const _ of range(60)) await baton.create({ metadata });
    await work(baton);
    start();
    const events = await until(async () => (await redis.keys('*:retention:events'))[0]);
    await redis.config('SET', 'maxmemory', (await stat('used_memory')) - 1_500_000);
    expect(await codeOf(baton.create())).toBe('STORE_FULL');
    await until(() => lines.some(({ duty }) => duty === 'retention'));

    await baton.project().configure({ retention: { coldAfterMs: 0 } });
    await until(() => baton.create());
    await redis.del(events);
    await until(async () => (await redis.xrange(events, '-', '+')).flat(2).includes('completed'));
    expect(lines.filter(({ duty }) => duty === 'retention')).toMatchObject([
      { msg: 'Redis is full, so this worker runs the duty without BullMQ' },
    ]);
  });

  test('workers that start then still apply the policy, and sub-sessions wait without a failure', async () => {
    const { baton, redis, lines, start } = await alone();
    const { child } = await withFinishedChild(baton, 'lead');
    await redis.config('SET', 'maxmemory', '1');
    await baton.project().configure({ retention: { coldAfterMs: 0, archiveSubSessionsAfterMs: 0 } });
    start();
    await until(async () => (await child.info()).cold);
    expect(lines.filter(({ msg }) => !msg.startsWith('Redis is full'))).toEqual([]);
    await redis.config('SET', 'maxmemory', '0');
    await until(async () => (await child.info()).status === 'archived');
  });

  test('a restore ends, so that retention can begin', async () => {
    const { baton, redis, join } = await alone();
    await baton.create({ id: 's' });
    await work(baton);
    await redis.flushall();
    await redis.config('SET', 'maxmemory', '1');
    const operator = await join();
    expect(await restore(operator)).toMatchObject({ complete: true });
    await operator.project().configure({ retention: { coldAfterMs: 0 } });
    expect((await work(operator)).retention).toMatchObject([{ action: 'cold', session: 's' }]);
  });

  test('a hold can be set and lifted, and a cold tree deleted', async () => {
    const { baton, redis, join } = await alone();
    await (await withFinishedChild(baton, 'lead')).lease.release();
    await baton.project().configure({ retention: { coldAfterMs: 0 } });
    await work(baton);
    await redis.config('SET', 'maxmemory', '1');
    const session = (await join()).session('lead');
    await session.hold();
    expect(await codeOf(session.delete())).toBe('SESSION_LOCKED');
    await session.hold(false);
    await session.delete();
    expect((await baton.list()).sessions).toEqual([]);
    expect(await codeOf(baton.project().memory.add('not a remedy'))).toBe('STORE_FULL');
  });
});

test('a fault that every pass meets in every session is logged in a few lines', async () => {
  const { baton, redis, lines, stat, start } = await alone();
  const { store } = Baton.runtimeOf(baton);
  for (const n of range(30)) {
    await baton.create({ id: `s${n}` });
    await redis.del(store.keys.session('default', `s${n}`).stream);
  }
  expect((await workOnce(baton)).failures).toHaveLength(30);
  expect(lines).toHaveLength(10);

  lines.length = 0;
  await redis.config('SET', 'min-replicas-to-write', '1');
  const before = await stat('total_connections_received');
  start();
  // Each try of BullMQ opens two connections for each of two duties, so this is the third.
  await until(async () => (await stat('total_connections_received')) >= before + 12);
  expect(lines.filter(({ duty }) => duty === 'retention')).toMatchObject([{ reply: 'NOREPLICAS' }]);
});

test('a pass that changes nothing writes nothing, whichever member keeps a tree from deletion', async () => {
  const { baton, writes, afterHost } = await alone();
  const asking = await withFinishedChild(baton, 'asking');
  await asking.lease.ask('Publish?');
  await asking.lease.release();
  const parent = await withFinishedChild(baton, 'parent');
  await parent.lease.release();
  await mortal(parent.child);
  await baton.project().configure({ retention: { coldAfterMs: 0, deleteAfterMs: 0 } });
  expect((await work(baton)).retention.map(({ session }) => session).sort()).toEqual(['asking~child', 'parent']);

  const worker = await afterHost();
  const before = await writes();
  expect((await work(worker)).retention).toEqual([]);
  expect(await writes()).toEqual(before);
});

test('a dry run writes nothing, and names the unanswered input that would be deleted', async () => {
  const { baton, writes, afterHost } = await alone();
  const { lease, child } = await withFinishedChild(baton, 'lead');
  await lease.release();
  await child.send(input('one more thing'));
  await (await mortal(await baton.create({ id: 'orphan' }))).die();
  await baton.project().configure({ retention: { coldAfterMs: 0, deleteAfterMs: 0 } });
  await work(baton, ['archiver']);

  const worker = await afterHost();
  const before = await writes();
  const { retention } = await workOnce(worker, { dryRun: true });
  expect(await writes()).toEqual(before);
  const deletion = { action: 'delete', tenant: 'default', project: 'default' };
  expect(retention.toSorted((a, b) => a.session.localeCompare(b.session))).toEqual([
    { ...deletion, session: 'lead', pendingInput: ['lead~child'] },
    { ...deletion, session: 'orphan' },
  ]);
});

test.each(['session', 'project'])(
  'retention does nothing while the partition of the %s awaits a restore',
  async (of) => {
    const { baton, redis, writes } = await alone();
    const runtime = Baton.runtimeOf(baton);
    const ref = runtime.store.keys.session('default', 's');
    const project = runtime.store.keys.ref({ tenant: 'default', id: 'default', kind: 'project' });
    expect(project.partition).not.toBe(ref.partition);
    await baton.create({ id: 's' });
    await baton.project().configure({ retention: { coldAfterMs: 0, deleteAfterMs: 0 } });
    await work(baton, ['archiver']);
    await redis.del((of === 'session' ? ref : project).partition.ready);

    const before = await writes();
    expect((await work(baton, ['retention'])).retention).toEqual([]);
    // As a pass would that had begun before the loss.
    if (of === 'session') expect(await codeOf(freeze({ runtime, ref }, Date.now() * 2))).toBe('READ_ONLY');
    expect(await writes()).toEqual(before);
  },
);
