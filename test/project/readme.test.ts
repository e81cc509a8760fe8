import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { freePort } from '../../src/local-redis/server.js';
import { deploy } from '../support/deployment.js';
import { forkFixture } from '../support/processes.js';
import { scratchFolder, startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';

const root = fileURLToPath(new URL('../../', import.meta.url));
const readme = readFileSync(join(root, 'README.md'), 'utf8');

test('the chat service of the README answers, and goes on when its host is replaced and its model is down', async () => {
  const [cwd, { url }, port] = await Promise.all([scratchFolder(), startStandalone(), freePort()]);
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(root, join(cwd, 'node_modules/agent-baton'));
  symlinkSync(join(root, 'node_modules/fastify'), join(cwd, 'node_modules/fastify'));
  const programs = [...readme.matchAll(/```js\n\/\/ (\S+)\n(.*?)```/gs)];
  expect(programs).toHaveLength(readme.split('```js').length - 1);
  for (const [, name, code] of programs) {
    expect(code).toContain('redis://127.0.0.1:6379');
    writeFileSync(join(cwd, name), code.replace('redis://127.0.0.1:6379', url).replace('3000', String(port)));
  }
  const [, path, body] = /curl localhost:3000(\S+) --json '(.*)'/.exec(readme) ?? [];
  const ask = async () => {
    const request = { method: 'POST', headers: { 'content-type': 'application/json' }, body };
    return (await fetch(`http://localhost:${port}${path}`, request)).json();
  };

  forkFixture(join(cwd, 'chat.mjs'), { cwd });
  await until(() => fetch(`http://localhost:${port}`).catch(() => undefined));
  const first = forkFixture(join(cwd, 'host.mjs'), { cwd });
  expect(await ask()).toEqual({ text: 'I have read 1 of your messages and mine.' });
  // Between turns, or the next host would wait out the lease.
  const { baton } = await deploy({ redis: url, archive: join(cwd, 'archive'), namespace: 'baton' });
  await until(async () => !(await baton.session('hello').info()).holder);
  await first.stop();
  const host = readFileSync(join(cwd, 'host.mjs'), 'utf8');
  const failingOnce = host.replace(
    'async (messages) =>',
    "$& (globalThis.down ??= [1]).pop() ? Promise.reject(new Error('529')) :",
  );
  expect(failingOnce).not.toBe(host);
  writeFileSync(join(cwd, 'host.mjs'), failingOnce);
  forkFixture(join(cwd, 'host.mjs'), { cwd });
  expect(await ask()).toEqual({ text: 'I have read 3 of your messages and mine.' });

  const [, command] = /^npx baton (export .*)/m.exec(readme) ?? [];
  const args = [join(root, 'dist/src/cli/main.js'), ...command.split(' '), '--redis', url];
  const { stdout } = await promisify(execFile)(process.execPath, args, { cwd });
  expect(stdout).toMatch(/Is anyone there\?.*read 1 of.*Is anyone there\?.*read 3 of/s);
});
