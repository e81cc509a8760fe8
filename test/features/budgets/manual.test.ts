import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { failure, terminal } from '../../cli/support.js';
import { deploy } from '../../support/deployment.js';
import { input, POOL } from '../turns/support.js';
import { spender, spends } from './support.js';

test("the manual's example raises a spent budget, and its turn completes", async () => {
  const { baton } = await deploy();
  baton.agent({ pool: 'support' }, async (turn) => {
    for (const key of ['a', 'b']) await turn.model(key, () => spends(3_000));
  });
  const [, code] = /```js\n(.*?)```/s.exec(readFileSync(new URL('../../../docs/budgets.md', import.meta.url), 'utf8'));
  await new Function('baton', `return (async () => { ${code} })()`)(baton);
  expect((await baton.list()).sessions).toMatchObject([
    { status: 'idle', budget: { tokens: 13_000 }, summary: { tokenTotal: 6_000 } },
  ]);
});

test('the command line shows a wait for a budget, and ends it', async () => {
  const { baton, run } = await terminal();
  baton.agent(POOL, spender(2).handler);
  const session = await baton.create({ id: 's', ...POOL, budget: { tokens: 10 } });
  const { turn } = await session.turns.request(input('a'), { untilWaiting: true });
  const [show, ls, bad] = await Promise.all([
    run('show', 's'),
    run('ls', '--waiting'),
    run('update', 's', '--budget', 'lots'),
  ]);
  expect(show.stdout).toMatch(/awaiting_budget.*the budget of s.*10 in, 0 out.*10 tokens, 0 left.*budget +s: waiting/s);
  expect(ls.stdout).toContain('The budget of s is spent');
  expect(bad).toMatchObject(failure(2, 'whole number'));
  const { json } = await run('update', 's', '--budget', 'none', '--title', 'Named', '--metadata', '{"a":1}', '--json');
  expect([json.budget, json.summary.title, json.metadata]).toEqual([undefined, 'Named', { a: 1 }]);
  expect((await session.turns.wait(turn)).status).toBe('completed');
});
