import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { baton as command } from '../cli/support.js';
import { browserPath, launch } from '../dashboard/browser.js';
import { deploy } from '../support/deployment.js';
import { forkFixture } from '../support/processes.js';
import { scratchFolder, slowTests, startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';

const root = fileURLToPath(new URL('../../', import.meta.url));
const WAIT = { timeoutMs: 50_000 };
const WHOLE =
  'This answer comes one word at a time, so that you can reload the page, press Stop, or kill the host before it ends.';

test.runIf(browserPath && slowTests)(
  "the example's page outlasts a reload, a stop, a killed host and an approval that waits with no host",
  async () => {
    const { env, baton } = await deploy();
    const start = (name: string, more) =>
      forkFixture(join(root, 'examples/ai-sdk', name), { env: { ...env, ...more } });
    // It pauses after the first word for longer than the test takes.
    const slow = start('host.mjs', { WORD_MS: '600000' });
    const server = start('server.mjs', { PORT: '0' });
    const [url] = await until(() => /http:\S+/.exec(server.output()), WAIT);
    const browser = await launch();
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    const faults = [];
    page.on('pageerror', (error) => faults.push(error));
    const expectShown = (...texts: string[]) =>
      expect
        .poll(async () => (await page.locator('article').allTextContents()).map((text) => text.trim()), {
          timeout: 50_000,
        })
        .toEqual(texts);
    const press = (name: string) => page.getByRole('button', { name }).click();
    const say = async (text: string) => {
      await page.getByLabel('Message').fill(text);
      await press('Send');
    };
    const first = (words: number) => WHOLE.split(' ').slice(0, words).join(' ');

    await page.goto(url);
    await say('<b>Hello</b>');
    await expectShown('<b>Hello</b>', first(1));
    await page.reload();
    await expectShown('<b>Hello</b>', first(1));
    await press('Stop');
    await until(() => page.getByRole('button', { name: 'Send' }).isEnabled());
    await page.reload();
    const before = ['<b>Hello</b>', first(1), 'Again'];
    await say('Again');
    await expectShown(...before, first(1));

    await slow.stop();
    const quick = start('host.mjs', { WORD_MS: '5' });
    await expectShown(...before, WHOLE);

    await say('Refund order 7.');
    await page.getByRole('button', { name: 'Approve' }).waitFor();
    await quick.stop();
    await page.reload();
    await press('Approve');
    const last = start('host.mjs', { WORD_MS: '5' });
    await expectShown(...before, WHOLE, 'Refund order 7.', 'Refund of order 7: output-availableOrder 7 is refunded.');
    expect([quick, last].map((host) => host.output().match(/Refunding/g)?.length)).toEqual([undefined, 1]);
    expect([faults, await page.getByRole('alert').count()]).toEqual([[], 0]);

    const stranger = await browser.newPage();
    await stranger.goto(url);
    await stranger.getByLabel('Message').waitFor();
    expect(await stranger.locator('article').count()).toBe(0);
    expect((await fetch(`${url}/api/chat/first/messages`)).status).toBe(403);
    expect((await baton.list()).sessions).toHaveLength(1);
  },
  180_000,
);

test.runIf(slowTests)("the guide's host and routes refund an order once it is approved", async () => {
  const guide = readFileSync(join(root, 'docs/adapters/ai-sdk.md'), 'utf8');
  const [cwd, { url }] = await Promise.all([scratchFolder(), startStandalone()]);
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(root, join(cwd, 'node_modules/agent-baton'));
  for (const name of ['ai', 'zod']) symlinkSync(join(root, 'node_modules', name), join(cwd, 'node_modules', name));
  const [host, route] = [...guide.matchAll(/```js\n\/\/ \S+\n(.*?)```/gs)].map(([, code]) =>
    code.replace('connect()', `connect({ redis: '${url}' })`),
  );
  const files = {
    'package.json': '{ "type": "module" }',
    'host.js': host,
    'route.js': route,
    'auth.js': "export const userOf = () => ({ id: 'bob' });",
    'main.js': `
      import { model } from ${JSON.stringify(join(root, 'examples/ai-sdk/model.mjs'))};
      globalThis.AI_SDK_DEFAULT_PROVIDER = { languageModel: () => model };
      await import('./host.js');
      const { POST } = await import('./route.js');
      const message = { id: 'm', role: 'user', parts: [{ type: 'text', text: 'Refund order 8.' }] };
      const init = { method: 'POST', headers: { 'content-type': 'application/json' } };
      const response = await POST(new Request('http://localhost/api/chat', { ...init, body: JSON.stringify({ id: 'c', message }) }));
      process.send({ type: 'streamed', text: await response.text() });`,
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
  const program = forkFixture(join(cwd, 'main.js'), { cwd, env: { WORD_MS: '0' } });
  expect((await program.next('streamed', 50_000)).text).toContain('tool-approval-request');

  const send = /^npx baton (send.*)/m.exec(guide)[1].match(/"[^"]*"|\S+/g);
  await command([...send.map((word) => word.replaceAll('"', '')), '--redis', url], { cwd });
  const { baton } = await deploy({ redis: url, archive: join(cwd, 'archive'), namespace: 'baton' });
  for (const [id, order] of Object.entries({ ann: 7, 'bob:c': 8 })) {
    const session = baton.session(id);
    await session.answer((await until(async () => (await session.info()).question)).id, 'approve');
    const { reply } = await session.turns.wait(2, WAIT);
    expect(reply).toMatchObject([{ content: [{ text: `Order ${order} is refunded.` }] }]);
  }
});
