import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startGateway } from '../../src/gateway/server.js';
import { restore, startWorkers } from '../../workers/index.js';
import { deploy, eventsOf } from '../support/deployment.js';
import { scratchFolder, startStandalone } from '../support/servers.js';
import { dumpKeys, loadKeys } from './dump.js';
import { pictureOf, TENANTS } from './world.js';

const FIXTURE = new URL('../fixtures/format-1/', import.meta.url);
const linesOf = (file: string) =>
  readFileSync(new URL(file, FIXTURE), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

async function unpack({ withRedis }) {
  const [server, archive] = [await startStandalone(), scratchFolder()];
  cpSync(new URL('archive', FIXTURE), archive, { recursive: true });
  if (withRedis) await loadKeys(server.client(), linesOf('redis.jsonl'));
  return { server, archive, open: () => deploy({ redis: server.url, archive, namespace: 'baton' }) };
}

/** Without the lease and the offers, which depend on the day. */
const timeless = (picture) =>
  picture.map(({ offers: _, sessions, ...rest }) => ({
    ...rest,
    sessions: sessions.map((session) => ({ ...session, info: { ...session.info, holder: null } })),
  }));

test('stored data of format 1 reads as it did, and its hot, cold, leased and linked sessions go on', async () => {
  const { baton } = await (await unpack({ withRedis: true })).open();
  expect(timeless(await pictureOf(baton))).toMatchObject(timeless(linesOf('expected.jsonl')));

  const [cold, leased, parent] = ['cold', 'leased', 'parent'].map((id) => baton.session(id));
  expect((await cold.info()).cold).toBe(true);
  expect(await (await cold.acquire()).step('charge', () => 0)).toBe(42);
  await leased.handoff({ expectedOwnerVersion: 0, force: true, to: { actor: { kind: 'user', id: 'ana' } } });
  await (await baton.session('parent~right').acquire()).report({ narrative: 'Late.' });
  expect((await parent.info()).status).toBe('awaiting_hitl');

  onTestFinished(startWorkers(baton, { only: ['archiver'] }).close);
  await Promise.all([cold, leased, parent].map((session) => session.archived()));
  expect((await eventsOf(leased)).map(({ text }) => text)).toEqual(['in a file', 'only in Redis', 'Ünï']);
  for (const tenant of TENANTS)
    expect(await baton.tenant(tenant).verify()).toMatchObject({ problems: [], branches: [] });
});

test('an archive of format 1 restores', async () => {
  const { baton } = await (await unpack({ withRedis: false })).open();
  expect(await restore(baton)).toMatchObject({ complete: true, damaged: [] });
  // The second tenant was wholly archived.
  expect(timeless(await pictureOf(baton))[1]).toMatchObject(timeless(linesOf('expected.jsonl'))[1]);
  expect(await eventsOf(baton.session('leased'))).toEqual([{ type: 'note', text: 'in a file' }]);
});

test('a token of format 1 still opens the gateway', async () => {
  const { baton } = await (await unpack({ withRedis: true })).open();
  const { url, close } = await startGateway({ baton, port: 0 });
  onTestFinished(close);
  const headers = { authorization: `Bearer ${readFileSync(new URL('token.txt', FIXTURE), 'utf8')}` };
  expect(await (await fetch(`${url}/v1/sessions/handed`, { headers })).json()).toMatchObject({ ownerVersion: 1 });
});

test.each(['Redis', 'The archive'])('%s in a newer format is refused, and left alone', async (place) => {
  const { server, archive, open } = await unpack({ withRedis: place === 'Redis' });
  const newer = JSON.stringify({ format: 2, shape: 'unknown' });
  const redis = server.client();
  if (place === 'Redis') await redis.set((await redis.keys('*:marker'))[0], newer);
  else writeFileSync(join(archive, 'baton.json'), newer);
  const before = await dumpKeys(redis);

  const message = expect.stringMatching(new RegExp(`^${place} at .* format 2, .* Upgrade agent-baton`));
  await expect(open()).rejects.toMatchObject({ code: 'INVALID_INPUT', reason: 'newer_format', message });
  expect(await dumpKeys(redis)).toEqual(before);
});
