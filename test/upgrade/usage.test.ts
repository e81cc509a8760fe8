import { expect, test } from 'vitest';
import { restore, workOnce } from '../../workers/index.js';
import { spends, summaryOf, usage } from '../features/budgets/support.js';
import { startStandalone } from '../support/servers.js';
import { needRelease, oldProcess } from './release.js';
import { placeOf, unpack } from './support.js';

test('a tree of format 1 has its total and keeps to a budget, and shows its kinds only once they are counted', async (context) => {
  await needRelease(context);
  const server = await startStandalone();
  const { options, open } = placeOf(server.url);
  const host = await oldProcess(options);
  await host.run(async ({ baton, workers }) => {
    const root = await (await baton.create({ id: 'r' })).acquire();
    const leases = [root];
    for (const name of ['cold', 'hot']) leases.push(await (await root.spawn({ name })).acquire());
    for (const [at, lease] of leases.entries())
      await lease.append({ type: 'llm_response', content: 'x', usage: { input: 10 ** at, cacheRead: 1 } });
    await leases[1].report({});
    for (const lease of leases) await lease.release();
    await baton.session('r~hot').hold();
    await baton.project().configure({ retention: { coldAfterMs: 0 } });
    await workers.workOnce(baton);
    await baton.project().configure({ retention: null });
    await baton.close();
  });

  const { baton } = await open();
  const root = baton.session('r');
  expect((await baton.session('r~cold').info()).cold).toBe(true);
  await root.update({ budget: { tokens: 112 } });
  const lease = await baton.session('r~hot').acquire();
  await lease.step('within', () => lease.append(spends(1)));
  await expect(lease.step('beyond', () => 1)).rejects.toMatchObject({ code: 'BUDGET_SPENT', value: 112 });
  const shown = [await summaryOf(root), await summaryOf(lease.session)];
  expect(shown.map(({ treeTokenTotal, usage, treeUsage }) => [treeTokenTotal, usage, treeUsage])).toEqual([
    [112, undefined, undefined],
    [101, undefined, undefined],
  ]);

  await workOnce(baton);
  await server.client().flushall();
  await restore(baton);
  expect(await summaryOf(root)).toMatchObject({ usage: usage(1, 0, 1), treeUsage: usage(112, 0, 3) });
});

test('retention finds the hot and the cold sessions of format 1', async () => {
  const { baton } = await (await unpack()).open();
  for (const project of ['old', 'default']) await baton.project(project).configure({ retention: { deleteAfterMs: 0 } });
  const { retention } = await workOnce(baton, { only: ['retention'] });
  expect(retention.map(({ session }) => session)).toEqual(expect.arrayContaining(['cold', 'forked']));
});
