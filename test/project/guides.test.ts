import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { baton as command } from '../cli/support.js';
import { deploy } from '../support/deployment.js';
import { forkFixture } from '../support/processes.js';
import { scratchFolder, startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';

const root = fileURLToPath(new URL('../../', import.meta.url));

test('the first agent refunds after an approval that came while no host ran, and sets its follow-up', async () => {
  const guide = readFileSync(join(root, 'docs/guides/first-agent.md'), 'utf8');
  const [cwd, { url }] = await Promise.all([scratchFolder(), startStandalone()]);
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(root, join(cwd, 'node_modules/agent-baton'));
  const [, host] = /```js\n\/\/ host.mjs\n(.*?)```/s.exec(guide);
  writeFileSync(join(cwd, 'host.mjs'), host.replace('redis://127.0.0.1:6379', url));
  const [send, show, answer, exported] = [...guide.matchAll(/^npx baton (.*)/gm)].map(([, line]) => {
    const args = line.match(/"[^"]*"|\S+/g).map((word) => word.replaceAll('"', ''));
    return async () => (await command([...args, '--redis', url], { cwd })).stdout;
  });
  const session = (await deploy({ redis: url, archive: join(cwd, 'archive'), namespace: 'baton' })).baton.session(
    'ann',
  );

  const first = forkFixture(join(cwd, 'host.mjs'), { cwd });
  await send();
  await until(async () => (await session.info()).question);
  await first.stop();
  expect(await show()).toContain('Refund order 81?');
  await answer();
  forkFixture(join(cwd, 'host.mjs'), { cwd });
  await session.turns.wait(2);
  expect(await exported()).toContain('The refund says: order 81 is refunded');
  expect(await session.timers.list()).toMatchObject([{ name: 'follow-up' }]);
});
