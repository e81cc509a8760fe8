import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { collect, eventsOf } from '../support/deployment.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/until.js';
import { serve, start } from './support.js';

const HOST = fileURLToPath(new URL('./released-host/host.py', import.meta.url));
const AGENT = fileURLToPath(new URL('../../examples/python-host/host.py', import.meta.url));

test('the Python agent is killed during its wait and between two steps, and has each effect once', async (context) => {
  if (spawnSync('python3', ['--version']).status !== 0) context.skip('python3 is not installed');
  const { baton, url, tokenFor } = await serve();
  const proxy = await startProxy(url);
  const env = { BATON_URL: proxy.url, BATON_TOKEN: await tokenFor('write'), BATON_TTL_MS: '3000', no_proxy: '*' };
  const agent = () => start('python3', ['-S', '-B', AGENT], env);
  const lost = ['/attempt/calls?', '/calls/finish', '/suspend'].map((path) => proxy.dropNextReply(path));
  const first = agent();
  const session = await baton.create({ id: '../a b', pool: 'python' });
  const { turn } = await session.turns.request({ type: 'user_input', content: 'A-1' }, { untilWaiting: true });
  await Promise.all(lost);
  await first.stop('SIGKILL');

  const [question] = (await session.info()).questions;
  expect(question.prompt).toBe('Refund 42 for A-1?');
  await session.answer(question.id, 'yes');
  const beforeNotify = proxy.holdNextRequest('"key": "notify"');
  const second = agent();
  await beforeNotify;
  await second.stop('SIGKILL');

  const third = agent();
  const reply = [{ type: 'llm_response', content: 'Refunded 42.' }];
  expect(await session.turns.wait(turn)).toEqual({ turn, status: 'completed', reply });
  await until(() => third.output().includes('\n'));
  const effects = [first, second, third].map((each) => each.output().replace(/ [0-9a-f]{32}\n/g, ';'));
  expect(effects).toEqual(['hold A-1;', 'refund A-1;', 'notify A-1;']);
});

test('a Python host takes a session from a Node host and hands it back, though a reply is lost', async (context) => {
  if (spawnSync('python3', ['--version']).status !== 0) context.skip('python3 is not installed');
  const { url, tokenFor, join } = await serve();
  const node = await join({ host: 'node-1' });
  const proxy = await startProxy(url);
  const lost = proxy.dropNextReply('/events');
  // -S leaves out every installed package, and -B writes no cache beside the example.
  const env = { BATON_URL: proxy.url, BATON_TOKEN: await tokenFor('write'), no_proxy: '*' };
  const python = start('python3', ['-S', '-B', HOST], env);
  const offers: object[] = [];
  node.serve({}, async (lease, offer) => {
    await lease.append({ type: 'back' });
    offers.push(offer);
  });

  const session = await node.create({ id: '../a b' });
  const lease = await session.acquire();
  await lease.append({ type: 'user_input', content: 'hi' });
  await lease.handoff({ to: { pool: 'python' } });
  await until(() => offers.length > 0 || python.output() !== '');
  expect(python.output()).toBe('');
  await lost;
  expect(offers).toEqual([{ reason: 'handoff', fromHost: expect.stringMatching(/^python-/), note: 'done in Python' }]);
  expect(await eventsOf(session)).toEqual([
    { type: 'user_input', content: 'hi' },
    { type: 'llm_response', content: 'Python has read 1 message(s).' },
    { type: 'back' },
  ]);
  const written = await collect<{ ownerVersion: number }>(
    session.read({ types: ['user_input', 'llm_response', 'back'] }),
  );
  expect(written.map(({ ownerVersion }) => ownerVersion)).toEqual([0, 1, 2]);

  const chat = await node.create({ pool: 'python' });
  await chat.send({ type: 'user_input', content: 'and you?' });
  await until(async () => await chat.info().then(({ pendingInput, holder }) => !pendingInput && !holder));
  expect((await eventsOf(chat)).map(({ type }) => type)).toEqual(['user_input', 'llm_response']);
});
