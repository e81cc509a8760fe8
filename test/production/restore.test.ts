import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Baton } from '../../src/api/baton.js';
import { latestTip } from '../../src/archive/branches.js';
import { mergeSegments } from '../../src/archive/merge.js';
import { restore, startWorkers, workOnce } from '../../workers/index.js';
import { deploy } from '../support/deployment.js';
import { forkFixture } from '../support/processes.js';
import { startCluster, startStandalone } from '../support/servers.js';
import { all, archiveAll, pictureOf, populate } from './world.js';

const NEEDS_RESTORE = { code: 'READ_ONLY', reason: 'restore_needed' };
/** Ten sessions, a project and a token, for each of two tenants. */
const LOGS = 24;

/** A populated deployment whose Redis has come back empty. */
async function afterLoss() {
  const redis = await startStandalone();
  const deployment = await deploy({ redis: redis.url });
  await populate(deployment.baton);
  const before = await pictureOf(deployment.baton);
  await redis.restart();
  return { ...deployment, before };
}

test('an empty Redis refuses writes, and a restore brings back every tenant as it was', async () => {
  const { baton, before } = await afterLoss();
  await expect(baton.create({ id: 'cold' })).rejects.toMatchObject(NEEDS_RESTORE);
  await expect(baton.session('handed').info()).rejects.toMatchObject({ code: 'NOT_FOUND', reason: 'restore_needed' });

  const progress = [];
  const restored = await restore(baton, { onProgress: (step) => progress.push(step) });
  expect(restored).toMatchObject({ sessions: LOGS, damaged: [], complete: true });
  expect(progress.at(-1)).toEqual({ done: LOGS, total: LOGS });
  expect(await pictureOf(baton)).toEqual(before);
  expect(before[1]).toMatchObject({ waiting: ['parent'], inProject: ['cold'], offers: ['waiting pool:chat'] });
  expect(before[1]).toMatchObject({ memory: [{ text: 'Use pnpm' }], tokens: [{ name: 'deploy' }] });
  expect(before[1].sessions.find(({ info }) => info.id === 'cold')).toMatchObject({
    values: { branch: { name: 'fix-login' } },
    resumeAt: expect.stringContaining('Fix it'),
    attachments: ['export const login = 1;\n'],
    recorded: { text: 'Recorded.' },
  });
  expect(await baton.session('cold').info()).toMatchObject({ cold: true, summary: { tokenTotal: 115 } });
  expect((await baton.session('reborn').info()).metadata).toEqual({ life: 2 });
  await expect(baton.session('deleted').info()).rejects.toMatchObject({ code: 'NOT_FOUND' });
  expect(await restore(baton)).toMatchObject({ sessions: 0, complete: true });
});

test('restored sessions go on: input reaches its pool, steps are not run again and former owners stay out', async () => {
  const { baton } = await afterLoss();
  await restore(baton);

  const { lease } = await baton.claim({ pool: 'chat', waitMs: 20_000, onBehalfOf: 'guest' });
  expect((await all(lease.inbox())).map(({ event }) => event.content)).toEqual(['second']);
  const handed = baton.session('handed');
  await expect(handed.acquire({ actor: { kind: 'user', id: 'ana' } })).rejects.toMatchObject({ code: 'READ_ONLY' });
  expect(await (await handed.acquire()).step('charge', () => 0)).toBe(42);
  await baton.session('parent').answer('second', 'yes');
  await archiveAll(baton);
  expect(await baton.verify()).toMatchObject({ problems: [], branches: [] });
});

test('a lease from before the loss is lost, and its pool takes over with a higher fence', async () => {
  const redis = await startStandalone();
  const { baton, join } = await deploy({ redis: redis.url });
  const lease = await (await baton.create({ id: 'busy' })).acquire({ pool: 'chat', ttlMs: 600_000 });
  await archiveAll(baton);
  await redis.restart();
  const other = await join();
  await restore(other);

  await expect(lease.append({ type: 'note' })).rejects.toMatchObject({ code: 'LEASE_LOST' });
  const next = await other.claim({ pool: 'chat', waitMs: 20_000, onBehalfOf: 'guest' });
  expect(next.offer).toMatchObject({ reason: 'takeover', fromHost: baton.host });
  expect(next.lease.fence).toBeGreaterThan(lease.fence);
});

test('hosts and workers that stay up go on when the restore has finished', async () => {
  const redis = await startStandalone();
  const { baton, join } = await deploy({ redis: redis.url });
  onTestFinished(startWorkers(await join(), { flushMs: 0 }).close);
  (await join()).serve({ pool: 'chat' }, async (lease) => {
    for await (const { seq } of lease.inbox()) await lease.append({ type: 'reply' }, { ack: seq });
  });
  const session = await baton.create({ pool: 'chat' });
  await session.archived();
  await redis.restart();
  await expect(session.send({ type: 'request' })).rejects.toMatchObject(NEEDS_RESTORE);
  await restore(baton);

  await session.send({ type: 'request' });
  const [reply] = await all(session.read({ follow: true, types: ['reply'], limit: 1 }));
  await session.archived(reply.seq);
});

test('a restore that is killed halfway leaves writes refused, and the next one finishes it', async () => {
  const { baton, before, env } = await afterLoss();
  const { exited } = forkFixture(new URL('programs/restore-and-die.mjs', import.meta.url), { env });
  expect((await exited).signal).toBe('SIGKILL');

  await expect(baton.create()).rejects.toMatchObject(NEEDS_RESTORE);
  const { sessions } = await restore(baton);
  expect(sessions).toBeGreaterThan(0);
  expect(sessions).toBeLessThan(LOGS);
  // A cold session that the kill caught between its replay and its return to the files is left to retention.
  await archiveAll(baton);
  expect(await pictureOf(baton)).toEqual(before);
});

test.each([1, 2])('a restore goes on when a compactor replaces the files before its read %i', async (nth) => {
  const redis = await startStandalone();
  const { baton, join } = await deploy({ redis: redis.url });
  const session = await baton.create({ id: 'chat' });
  await workOnce(baton, { only: ['archiver'] });
  await session.append({ type: 'note' });
  await workOnce(baton, { only: ['archiver'] });
  const [folder] = (await Baton.runtimeOf(await join()).archive.sessionFolders('default')).live;
  const tip = await latestTip(folder, await folder.segments());
  await redis.restart();

  const { storage } = Baton.runtimeOf(baton).archive;
  const read = storage.read.bind(storage);
  let reads = 0;
  storage.read = async function* (path, range) {
    if (path.endsWith('.jsonl') && ++reads === nth) await mergeSegments(folder, tip, false);
    yield* read(path, range);
  };
  expect(await restore(baton)).toMatchObject({ complete: true, records: 2, damaged: [] });
  expect(await folder.segments()).toHaveLength(1);
});

test('a damaged file stops a restore until it is told to go on without that session', async () => {
  const { baton, archive } = await afterLoss();
  const tenant = join(archive as string, 'default');
  const folder = join(
    tenant,
    readdirSync(tenant).find((name) => name.startsWith('handed.')),
  );
  const file = join(folder, readdirSync(folder)[0]);
  writeFileSync(file, readFileSync(file, 'utf8').replace('Done.', 'Gone.'));

  expect(await restore(baton)).toMatchObject({
    complete: false,
    damaged: [{ folder: expect.stringContaining('handed') }],
  });
  await expect(baton.create()).rejects.toMatchObject(NEEDS_RESTORE);
  expect(await restore(baton, { skipDamaged: true })).toMatchObject({ complete: true });
  await expect(baton.session('handed').info()).rejects.toMatchObject({ code: 'NOT_FOUND' });
  await baton.create();
});

test('when one shard of a Cluster is lost, the others go on and a restore touches only the lost one', async () => {
  const cluster = await startCluster();
  const { baton } = await deploy({ redis: cluster.url });
  await populate(baton);
  const sessions = await Promise.all(Array.from({ length: 20 }, (_, index) => baton.create({ id: `s${index}` })));
  await archiveAll(baton);
  const before = await pictureOf(baton);
  // The first shard has the namespace's marker too.
  await cluster.nodes[0].client().flushall();

  const outcomes = await Promise.allSettled(sessions.map((session) => session.append({ type: 'note' })));
  const kept = sessions.filter((_, index) => outcomes[index].status === 'fulfilled').map(({ id }) => id);
  const refusals = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason] : []));
  expect(Math.min(kept.length, refusals.length)).toBeGreaterThan(0);
  for (const refusal of refusals) expect(refusal).toMatchObject(NEEDS_RESTORE);

  await restore(baton);
  const after = await pictureOf(baton);
  const untouched = (picture) =>
    picture.map((tenant) => ({ ...tenant, sessions: tenant.sessions.filter(({ info }) => !kept.includes(info.id)) }));
  expect(untouched(after)).toEqual(untouched(before));
  for (const id of kept) expect(await baton.session(id).info()).toMatchObject({ lastSeq: 2, archivedSeq: 1 });
});
