import { mkdirSync } from 'node:fs';
import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startWorkers } from '../../workers/index.js';
import { codeOf, input, note, range, refusal } from '../core/shorthand.js';
import { collect, deploy, eventsOf } from '../support/deployment.js';
import { startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';
import { answerAs, useRig } from './rig.js';

const rig = useRig();
const TIMEOUT_MS = 1_600;
/** For a busy machine. The default timeout, which a call that ignored the setting would take, is well past it. */
const SLACK_MS = 3_000;

async function timedRefusals(calls: (() => Promise<unknown>)[]) {
  const started = performance.now();
  const errors = await Promise.all(calls.map(refusal));
  expect(performance.now() - started).toBeLessThan(TIMEOUT_MS + SLACK_MS);
  return errors;
}

describe('with Redis down', () => {
  test('calls fail in time, naming it without its password, and all goes on when it is back', async () => {
    const node = await startStandalone({
      args: '--requirepass s3cret --appendonly yes --appendfsync always'.split(' '),
    });
    const { baton, join } = await deploy({ redis: node.url.replace('//', '//:s3cret@'), timeoutMs: TIMEOUT_MS });
    const session = await baton.create();
    const lease = await session.acquire({ ttlMs: 60_000 });
    baton.serve({ pool: 'chat' }, answerAs('host'));
    await lease.append(note('before'));
    const follower = session.read({ follow: true, types: ['note'] });
    await follower.next();
    const next = follower.next();

    await node.kill();
    // Until a call has found the connection dead, a write might have got through.
    await refusal(session.info());
    const errors = await timedRefusals([
      () => join(),
      () => baton.create(),
      () => baton.list(),
      () => collect(session.read()),
      () => session.send(input('lost')),
      () => lease.append(note('lost')),
    ]);
    for (const error of errors) {
      expect(error).toMatchObject({ code: 'UNAVAILABLE', message: expect.stringContaining(`127.0.0.1:${node.port}`) });
      expect(inspect(error, { depth: 10 })).not.toContain('s3cret');
    }

    await node.restart();
    await lease.append(note('after'));
    expect(await eventsOf(session)).toEqual([note('before'), note('after')]);
    expect((await next).value.event).toEqual(note('after'));
    const woken = await baton.create();
    await woken.send(input('hi'), { pool: 'chat' });
    await until(async () => !(await woken.info()).pendingInput);
  });

  test('a silent network fails a read as UNAVAILABLE and a write as OUTCOME_UNKNOWN, in time', async () => {
    const { join, proxy } = await rig();
    const session = await (await join({ redis: proxy.url, timeoutMs: TIMEOUT_MS })).create();
    proxy.blackhole();
    const errors = await timedRefusals([() => session.info(), () => session.append(note(1))]);
    expect(errors.map(({ code }) => code)).toEqual(['UNAVAILABLE', 'OUTCOME_UNKNOWN']);
    await proxy.accept();
    expect(await session.append(note(2))).toEqual({ firstSeq: 2, lastSeq: 2 });
  });
});

describe('with Redis full', () => {
  test('appends get STORE_FULL, the lease and reads go on, and the archiver makes room', async () => {
    const node = await startStandalone({ args: ['--maxmemory', '8mb'] });
    const { baton, join } = await deploy({ redis: node.url });
    const session = await baton.create();
    const lease = await session.acquire();
    const large = (n: number) => ({ ...note(n), text: 'x'.repeat(100_000) });
    let stored = 0;
    const fill = async () => {
      while (stored < 500) await lease.append(large(stored)).then(() => stored++);
    };
    expect(await codeOf(fill)).toBe('STORE_FULL');
    // Well past the limit, so that no freed buffer lets a write slip in.
    await node.client().config('SET', 'maxmemory', '5mb');
    expect(await codeOf(session.send(input('hi')))).toBe('STORE_FULL');
    expect(await codeOf(baton.create())).toBe('STORE_FULL');
    await lease.renew();
    expect(await eventsOf(session)).toHaveLength(stored);

    const workers = startWorkers(await join());
    onTestFinished(() => workers.close());
    await session.archived(undefined, { timeoutMs: 20_000 });
    await until(() => lease.append(large(stored)));
    expect((await eventsOf(session)).map(({ n }) => n)).toEqual(range(stored + 1));
  });

  test('a served session is not blamed, and is answered once there is room', async () => {
    const node = await startStandalone();
    const { baton } = await deploy({ redis: node.url });
    const session = await baton.create();
    await session.send(input('hi'), { pool: 'chat' });
    await node.client().config('SET', 'maxmemory', '1');
    let attempts = 0;
    baton.serve({ pool: 'chat', maxAttempts: 2 }, (lease) => answerAs('host')(lease).finally(() => attempts++));
    await until(() => attempts >= 3);
    await node.client().config('SET', 'maxmemory', '0');
    await until(async () => !(await session.info()).pendingInput);
    expect(await eventsOf(session)).toEqual([input('hi'), { type: 'answer', by: 'host' }]);
  });
});

test("a handoff that is on offer when Redis's disk fails is no refusal, since it can still be taken", async () => {
  const node = await startStandalone();
  const redis = node.client();
  const { baton } = await deploy({ redis: node.url });
  const session = await baton.create();
  const outcome = codeOf(session.handoff({ expectedOwnerVersion: 0, to: { pool: 'gpu' } }));
  await until(async () => (await session.info()).status === 'locked');

  // A snapshot cannot be put in the place of a folder, and after a failed one Redis refuses writes.
  const [, folder] = (await redis.config('GET', 'dir')) as string[];
  mkdirSync(`${folder}/dump.rdb`);
  await redis.config('SET', 'save', '3600 1');
  await redis.bgsave();
  expect(await outcome).toBe('OUTCOME_UNKNOWN');

  await redis.config('SET', 'save', '');
  baton.serve({ pool: 'gpu' }, () => undefined);
  await until(async () => (await session.info()).ownerVersion === 1);
});

describe('a process', () => {
  test.each(['up', 'down'])('exits by itself after close, with Redis %s', async (state) => {
    const { baton, proxy, spawn } = await rig();
    const host = await spawn({ redis: proxy.url, timeoutMs: TIMEOUT_MS });
    host.run('beBusy');
    expect(await host.next('done')).toEqual({ type: 'done' });
    if (state === 'down') await proxy.refuse();
    host.run('close');
    expect(await until(() => host.exited)).toMatchObject({ code: 0 });
    expect(host.output()).toBe('');
    if (state === 'up') {
      expect((await baton.list()).sessions.filter(({ holder, status }) => holder || status === 'locked')).toEqual([]);
    }
  });

  test('has three connections, however many sessions it owns and follows', async () => {
    const { join, proxy } = await rig();
    const baton = await join({ redis: proxy.url });
    baton.serve({ pool: 'chat' }, () => {});
    await Promise.all(
      range(200).map(async (n) => {
        const session = await baton.tenant(`tenant-${n % 5}`).create();
        const lease = await session.acquire({ ttlMs: 60_000 });
        const heard = [session.read({ follow: true, after: 2 }).next(), lease.inbox({ follow: true }).next()];
        await session.send(input('hi'));
        await Promise.all(heard);
      }),
    );
    expect(proxy.connections).toBe(3);
    await baton.close();
    await until(() => proxy.connections === 0);
  });
});
