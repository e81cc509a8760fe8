import { expect, test } from 'vitest';
import { collect, deploy } from '../support/deployment.js';
import { forkFixture } from '../support/processes.js';

test('another host goes on at the step where the first was killed', async () => {
  const { baton, env } = await deploy();
  const example = forkFixture(new URL('../../examples/plan-agent/main.mjs', import.meta.url), { env });
  expect((await example.exited).code, example.output()).toBe(0);
  expect(example.output()).toContain('host-2: starts "Patch", with 1 of 3 done');

  const session = baton.session('fix-login');
  const responses = await collect(session.read({ types: ['llm_response'] }));
  expect(responses.map(({ ownerVersion, event }) => [ownerVersion > 0, event.content]).slice(1)).toEqual([
    [true, `Did: ## Patch Edit <file path="cookie.js"> path = '/login' </file>`],
    [true, 'Did: ## Verify Run the tests'],
    [true, 'Did: Write the changelog from 401 on /account'],
  ]);
  expect(responses[0].event.content).toBe('Did: ## Reproduce Read 401 on /account');
  expect(await session.values()).toMatchObject({ queue: [], todos: Array(3).fill({ status: 'completed' }) });
  expect((await session.plan())?.progress).toMatchObject({ done: 3, total: 3 });
});
