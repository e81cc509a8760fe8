// A Redis that restarts from an old snapshot is where a promoted replica that lagged would be, at a chosen point.
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { restore, workOnce } from '../../workers/index.js';
import { deploy, eventsOf } from '../support/deployment.js';
import { startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';
import { command } from './command.js';
import { all, archiveAll } from './world.js';

const note = (text: string) => ({ type: 'note', text });
const textsOf = (events) => events.filter(({ type }) => type === 'note').map(({ text }) => text);

function filesOf(archive) {
  const paths = readdirSync(archive, { recursive: true }) as string[];
  const segments = paths.filter((path) => path.endsWith('.jsonl'));
  return Object.fromEntries(segments.map((path) => [path, readFileSync(join(archive, path), 'utf8')]));
}

/** As when the files came from a primary that was being replaced, after the new one had read the journal. */
const forgetJournal = (archive) => rmSync(join(archive, 'baton.journal'), { recursive: true });

/** A leased session with one note, and a snapshot of Redis at that point. */
async function snapshotted() {
  const server = await startStandalone();
  const deployment = await deploy({ redis: server.url });
  const session = await deployment.baton.create({ id: 'chat' });
  const lease = await session.acquire({ ttlMs: 600_000 });
  await lease.append(note('shared'));
  const flush = () => workOnce(deployment.baton, { only: ['archiver'] });
  return { ...deployment, server, session, lease, flush, snapshot: () => server.client().save() };
}

test.each([
  ['before', true],
  ['after', false],
])(
  'rolled back behind files that it hears nothing of, with the shared part archived %s the snapshot',
  async (_, early) => {
    const { baton, archive, server, session, lease, flush, snapshot } = await snapshotted();
    if (early) await flush();
    await lease.release();
    await snapshot();
    for (const text of ['lost 1', 'lost 2', 'lost 3']) await session.append(note(text)).then(flush);
    const written = filesOf(archive);
    forgetJournal(archive);
    await server.restart();

    expect(textsOf(await eventsOf(session))).toEqual(['shared']);
    for (const text of ['kept 1', 'kept 2']) await session.append(note(text)).then(flush);
    expect(filesOf(archive)).toMatchObject(written);

    // Compaction merges the session's own files, and must leave the other branch whole.
    expect((await workOnce(baton)).mergedFiles).toBeGreaterThan(0);
    const { problems, branches } = await baton.verify();
    expect({ problems, branches }).toMatchObject({
      problems: [],
      branches: [{ session: 'chat', firstSeq: 5, lastSeq: 7 }],
    });
    const [{ branch }] = branches;
    const lost = ['shared', 'lost 1', 'lost 2', 'lost 3'];
    expect(textsOf((await all(session.readBranch(branch))).map(({ event }) => event))).toEqual(lost);
    expect(textsOf(await eventsOf(await session.recoverBranch(branch, { id: 'recovered' })))).toEqual(lost);

    // The lost branch is the longer one, and the later one is what a restore must pick.
    await archiveAll(baton);
    await server.client().flushall();
    await restore(baton);
    expect(textsOf(await eventsOf(session))).toEqual(['shared', 'kept 1', 'kept 2']);
    expect(textsOf(await eventsOf(baton.session('recovered')))).toEqual(lost);
    expect((await session.verify()).branches).toEqual(branches);
  },
);

test('a lease whose acknowledged record is gone is lost, and leaves no hole', async () => {
  const { server, session, lease, snapshot } = await snapshotted();
  await snapshot();
  await lease.append(note('lost'));
  await server.restart();

  await expect(lease.append(note('after the hole'))).rejects.toMatchObject({
    code: 'LEASE_LOST',
    reason: 'rolled_back',
  });
  expect(lease.signal.aborted).toBe(true);
  expect(textsOf(await eventsOf(session))).toEqual(['shared']);
});

test('a lease that writes nothing more hears of the rollback too', async () => {
  const { server, lease, snapshot } = await snapshotted();
  await snapshot();
  await lease.append(note('lost'));
  await server.restart();
  await until(() => lease.signal.aborted);
  expect(lease.signal.reason).toMatchObject({ code: 'LEASE_LOST', reason: 'rolled_back' });
});

test('a lease whose grant is gone cannot write beside the next one, which has a higher fence', async () => {
  const { server, session, lease, snapshot } = await snapshotted();
  await lease.release();
  await snapshot();
  const forgotten = await session.acquire({ onBehalfOf: 'guest' });
  await server.restart();

  expect((await session.acquire()).fence).toBeGreaterThan(forgotten.fence);
  await expect(forgotten.append(note('stale'))).rejects.toMatchObject({ code: 'LEASE_LOST' });
});

test('a session that Redis has lost altogether is a branch, which the command line reports, reads and recovers', async () => {
  const { baton, archive, env, server, flush, snapshot } = await snapshotted();
  await flush();
  await snapshot();
  const session = await baton.create({ id: 'young' });
  await session.append(note('lost')).then(flush);
  forgetJournal(archive);
  await server.restart();

  const { branches } = JSON.parse(await command(env, 'verify', '--json'));
  expect(branches).toMatchObject([{ session: 'young', firstSeq: 1, lastSeq: 2 }]);
  const [{ branch }] = branches;
  expect(await command(env, 'cat', 'young', '--branch', branch)).toContain('"text":"lost"');
  await command(env, 'recover', 'young', branch, '--id', 'recovered');
  expect(textsOf(await eventsOf(baton.session('recovered')))).toEqual(['lost']);
});

test('a follower is told of a rollback, even when the session has grown past it again', async () => {
  const { server, session, lease, snapshot } = await snapshotted();
  await lease.release();
  await snapshot();
  await session.append(note('lost'));
  const follower = session.read({ follow: true, types: ['note'] });
  await follower.next();
  expect((await follower.next()).value.event).toEqual(note('lost'));
  await server.restart();
  for (const text of ['kept 1', 'kept 2']) await session.append(note(text));

  await expect(follower.next()).rejects.toMatchObject({ code: 'SEQ_CONFLICT', reason: 'rolled_back' });
});
