import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { workOnce } from '../../workers/index.js';
import { collect, deploy, eventsOf } from '../support/deployment.js';
import { until } from '../support/until.js';
import { codeOf, input, note, treeOf } from './shorthand.js';

test("another tenant's session does not exist, in any call or listing", async () => {
  const { baton: acme } = await deploy({ tenant: 'acme' });
  const lease = await (await acme.create({ id: 's' })).acquire({ onBehalfOf: 'client' });
  await lease.append(input('secret'));
  await workOnce(acme);
  await (await acme.create({ id: 'offered' })).send(input('secret'), { pool: 'chat' });

  const globex = acme.tenant('globex');
  const session = globex.session('s');
  for (const call of [
    () => session.info(),
    () => collect(session.read()),
    () => session.append(note(1)),
    () => session.send(note(1)),
    () => session.acquire(),
    () => session.handoff({ expectedOwnerVersion: 0, force: true, to: { actor: 'eve' } }),
    () => session.verify(),
    () => session.delete(),
    () => globex.session('../acme/s').info(),
  ]) {
    expect(await codeOf(call), String(call)).toBe('NOT_FOUND');
  }
  expect(await globex.list()).toEqual({ sessions: [] });
  expect(await collect(globex.search('secret'))).toEqual([]);
  expect(await globex.hosts()).toEqual([]);
  expect(await globex.offers()).toEqual([]);
  expect(await globex.lag()).toMatchObject({ sessions: 0, bytes: 0 });
  expect(await globex.verify()).toEqual({ sessions: 0, records: 0, problems: [], branches: [] });
  expect(await globex.claim({ pool: 'chat', onBehalfOf: 'eve' })).toBeUndefined();
  expect(await acme.offers()).toMatchObject([{ session: 'offered', target: 'pool:chat' }]);

  await globex.create({ id: 's' });
  expect(await codeOf(session.lease(lease.token).append(note(1)))).toBe('LEASE_LOST');
  await session.delete();
  expect(await eventsOf(acme.session('s'))).toEqual([input('secret')]);
});

test('names that look alike share no session, key, policy or folder', async () => {
  const { baton, archive } = await deploy();
  const names = ['a/b:c', 'a:b/c', 'a:c', 'A:c', 'a :c', 'a%20:c', 'a_:c', '..:c', '/:c', 'a:project/default'];
  const sessionOf = (name: string) => baton.tenant(name.split(':')[0]).session(name.split(':')[1]);
  for (const name of names) {
    const { tenant, id } = sessionOf(name);
    await baton.tenant(tenant).create({ id, idempotencyKey: 'same' });
    await sessionOf(name).append(note(name), { idempotencyKey: 'same' });
  }
  await baton
    .tenant('A')
    .project()
    .configure({ retention: { coldAfterMs: 0 } });
  expect((await workOnce(baton)).retention).toMatchObject([{ tenant: 'A' }]);
  for (const name of names) expect(await eventsOf(sessionOf(name))).toEqual([note(name)]);
  expect((await baton.tenant('a').list()).sessions.map(({ id }) => id)).toEqual(['project/default', 'c', 'b/c']);

  const owners = treeOf(archive)
    .filter((path) => path.endsWith('.jsonl'))
    .map((path) => [path.split(/[\\/]/)[0], /"tenant":"(.*?)"/.exec(readFileSync(join(archive, path), 'utf8'))?.[1]]);
  expect(new Set(owners.map(([folder]) => folder.toLowerCase())).size).toBe(8);
  expect(new Set(owners.map(String)).size).toBe(8);
});

test('tenants that share a partition share no session', async () => {
  const { baton } = await deploy();
  // One more than there are partitions, so that two must meet in one.
  const tenants = Array.from({ length: 65 }, (_, n) => `tenant-${n}`);
  for (const tenant of tenants) await (await baton.tenant(tenant).create({ id: 's' })).append(note(tenant));
  for (const tenant of tenants) expect(await eventsOf(baton.tenant(tenant).session('s'))).toEqual([note(tenant)]);
});

test('a server takes the offers of the tenants that it names, and no others', async () => {
  const { baton } = await deploy();
  const served = [];
  const handler = (server: string) => async (lease) => {
    for await (const { seq } of lease.inbox()) await lease.ack(seq);
    served.push(`${server} ${lease.session.tenant}`);
  };
  const wake = async (tenant: string) => (await baton.tenant(tenant).create()).send(input('hi'), { pool: 'chat' });
  await wake('c');
  baton.tenant('a').serve({ pool: 'chat' }, handler('own'));
  baton.serve({ pool: 'chat', tenants: ['b'] }, handler('named'));
  for (const tenant of ['c', 'a', 'b']) await wake(tenant);
  await until(() => served.length >= 2);
  expect(await baton.tenant('c').offers()).toHaveLength(2);
  baton.serve({ pool: 'chat', tenants: 'all' }, handler('all'));
  await until(() => served.length === 4);
  expect(served.sort()).toEqual(['all c', 'all c', 'named b', 'own a']);
});

test('namespaces on one Redis are apart', async () => {
  const [first, second] = [await deploy(), await deploy()];
  await first.baton.create({ id: 's' });
  expect(await codeOf(second.baton.session('s').info())).toBe('NOT_FOUND');
  expect((await workOnce(second.baton)).archivedRecords).toBe(0);
});
