import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { deploy } from '../support/deployment.js';
import { forkFixture } from '../support/processes.js';
import { until } from '../support/until.js';

const folder = new URL('../../examples/support-agent/', import.meta.url);

test("the support agent's own tests pass", async () => {
  const tests = forkFixture(new URL('agent.test.mjs', folder), { execArgv: ['--test-reporter=tap'] });
  expect((await tests.exited).code, tests.output()).toBe(0);
  expect(tests.output()).toMatch(/^# pass 9$/m);
}, 400_000);

test("the README's requests refund an order, and SIGTERM ends the service", async () => {
  const { env, baton } = await deploy();
  const service = forkFixture(new URL('main.mjs', folder), { env: { ...env, PORT: '0' } });
  const [url] = await until(() => /http:\S+/.exec(service.output()), { timeoutMs: 50_000 });
  const lines = readFileSync(new URL('README.md', folder), 'utf8').matchAll(
    /^curl localhost:3000(\S+)(?: --json '(.*)')?/gm,
  );
  const [say, list, approve, webhook, history] = [...lines].map(([, path, body]) => async (id = '') => {
    const post = body && {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: body.replace('ID', id),
    };
    const response = await fetch(url + path, post);
    expect(response.status).toBe(200);
    return response.text();
  });

  expect(await say()).toContain('I have asked a manager.');
  await approve((await until(async () => JSON.parse(await list())[0])).id);
  await webhook();
  await until(async () => /^(?=.*is refunded)(?=.*has sent the money)/.test(await history()));
  expect(await baton.session('c').timers.list()).toHaveLength(1);
  service.signal('SIGTERM');
  expect((await service.exited).code, service.output()).toBe(0);
});
