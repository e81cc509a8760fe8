import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { restore, workOnce } from '../../../workers/index.js';
import { collect, deploy } from '../../support/deployment.js';
import { startStandalone } from '../../support/servers.js';
import { input, refusal } from '../turns/support.js';
import { spends, summaryOf, usage } from './support.js';

test('each way of appending counts the kinds apart, and input and output add up to the total', async () => {
  const { baton } = await deploy();
  const response = spends(1.4, { output: 2.4, cacheRead: 30, cacheWrite: 400 });
  const session = await baton.create({ events: [response] });
  await session.append(response);
  const lease = await session.acquire();
  await lease.append(response);
  await lease.append([{ ...response, model: 'm' }, spends(0, { cacheRead: 1 })]);
  await lease.append(response, { idempotencyKey: 'k' });
  const counts = usage(5, 15, 151, 2000);
  expect(await summaryOf(session)).toMatchObject({
    tokenTotal: 20,
    usage: counts,
    treeTokenTotal: 20,
    treeUsage: counts,
  });
});

test("a tree's usage is right when its members are cold, thawed from their logs, and restored, and goes with it", async () => {
  const node = await startStandalone();
  const { baton, archive } = await deploy({ redis: node.url });
  const root = await (await baton.create({ id: 'r', budget: { tokens: 200 } })).acquire();
  const child = await (await root.spawn({ name: 'c' })).acquire();
  const leaf = await (await child.spawn({ name: 'l' })).acquire();
  const namesake = await (await baton.create({ id: 'r~other' })).acquire();
  await Promise.all([root, child, leaf, namesake].map((lease, at) => lease.append(spends(10 ** at, { cacheRead: 1 }))));
  for (const lease of [leaf, child]) await lease.report({});
  for (const lease of [leaf, child, root, namesake]) await lease.release();
  const figures = async () =>
    Object.fromEntries((await baton.list()).sessions.map(({ id, summary }) => [id, summary.treeUsage]));
  const expected = {
    r: usage(111, 0, 3),
    'r~c': usage(110, 0, 2),
    'r~c~l': usage(100, 0, 1),
    'r~other': usage(1000, 0, 1),
  };
  expect(await figures()).toEqual(expected);

  await baton.project().configure({ retention: { coldAfterMs: 0 } });
  expect((await workOnce(baton)).retention).toHaveLength(4);
  expect(await figures()).toEqual(expected);
  await node.client().flushall();
  await restore(baton);
  expect(await figures()).toEqual(expected);

  // A late call counts towards a budget whose session stays cold.
  const files = readdirSync(String(archive), { recursive: true }).map(String);
  for (const file of files.filter((path) => /r_c_l.*snapshot$/.test(path))) rmSync(join(String(archive), file));
  const late = await leaf.session.acquire();
  await late.append(spends(89));
  expect(await refusal(late.step('k', () => 1))).toMatchObject({ code: 'BUDGET_SPENT', budgetOf: 'r', value: 200 });
  expect(await root.session.info()).toMatchObject({ cold: true, summary: { tokenTotal: 1, treeTokenTotal: 200 } });

  await root.session.delete();
  expect(await node.client().keys('*:trees')).toEqual([]);
});

test('an update needs no lease, is no input, leaves the rest as it was, and survives a restore', async () => {
  const node = await startStandalone();
  const { baton } = await deploy({ redis: node.url, redact: true });
  const session = await baton.create({ metadata: { a: 1 }, budget: { tokens: 5 } });
  const lease = await session.acquire();
  for (const _ of [1, 2])
    await session.update({ title: 'For API_KEY=abcdefgh12345678' }, { idempotencyKey: 'k', actor: 'ann' });
  await lease.append(input('The first input'));
  expect(await session.info()).toMatchObject({ metadata: { a: 1 }, budget: { tokens: 5 }, pendingInput: false });
  expect(await collect(session.read({ types: ['baton.updated'] }))).toMatchObject([{ from: { actor: 'ann' } }]);
  await session.update({ metadata: { b: 2 }, budget: null });
  await lease.release();
  await workOnce(baton);
  const before = await session.info();
  expect([before.metadata, before.budget]).toEqual([{ b: 2 }, undefined]);
  expect(before.summary.title).toMatch(/^For API_KEY=(?!abcd)/);
  await node.client().flushall();
  await restore(baton);
  expect(await session.info()).toEqual(before);
});

test('a bad update is refused, and stores nothing', async () => {
  const { baton } = await deploy();
  const session = await baton.create();
  const bad = [
    {},
    undefined,
    { title: '' },
    { titel: 'a' },
    { metadata: [] },
    { budget: 5 },
    { budget: { tokens: -1 } },
    { budget: { tokens: 1.5 } },
  ];
  for (const change of bad) expect(await refusal(session.update(change))).toMatchObject({ code: 'INVALID_INPUT' });
  expect(await refusal(session.update({ title: 'x'.repeat(513) }))).toMatchObject({ code: 'TOO_LARGE' });
  expect(await refusal(baton.session('none').update({ title: 'a' }))).toMatchObject({ code: 'NOT_FOUND' });
  expect((await session.info()).lastSeq).toBe(1);
});

test("a fork has its source's title, metadata and budget unless it is given others, and counts only what it copies", async () => {
  const { baton } = await deploy();
  const session = await baton.create({ budget: { tokens: 5 }, events: [spends(7)] });
  await session.update({ title: 'Named', metadata: { a: 1 }, budget: { tokens: 9 } });
  await (await (await session.acquire()).spawn({ name: 'c' })).append(spends(100));
  const summary = { title: 'Named', usage: usage(7), treeTokenTotal: 7 };
  expect(await (await session.fork()).info()).toMatchObject({ summary, metadata: { a: 1 }, budget: { tokens: 9 } });
  const other = await (await session.fork({ budget: null, metadata: { b: 2 } })).info();
  expect([other.budget, other.metadata]).toEqual([undefined, { b: 2 }]);
});
