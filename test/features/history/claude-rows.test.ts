import { forkSession } from '@anthropic-ai/claude-agent-sdk';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { BatonSessionStore } from '../../../src/adapters/claude-agent-sdk/index.js';
import { deploy } from '../../support/deployment.js';
import { History, histories, saidBySdk, saidIn, sessionId } from '../../transcript/claude-histories.js';
import { linesFile } from '../../transcript/support.js';
import { textOf } from './support.js';

const saidOf = async (session) => saidIn((await session.messages({ unanswered: 'drop' })).messages);

async function expectAsSdk(baton, rows) {
  expect(await saidOf(await baton.import(linesFile(rows)))).toEqual(await saidBySdk(rows));
  const store = new BatonSessionStore(baton);
  const key = { projectKey: crypto.randomUUID(), sessionId };
  await store.append(key, rows);
  expect(await saidOf(store.session(key))).toEqual(await saidBySdk(await store.load(key)));
}

it('imported and live sessions have the messages that the SDK reads', async () => {
  const { baton } = await deploy();
  const property = fc.asyncProperty(histories, (rows) => expectAsSdk(baton, rows));
  await fc.assert(property, { seed: 2, numRuns: 30 });
});

it.each([
  ['a segment that it preserved', (history) => history.compact(1)],
  ['a list that it preserved', (history) => history.compact(2)],
  [
    'the branch from before it that was taken up again',
    (history) => {
      const [first] = history.chain;
      history.compact(0);
      history.chain = [first];
    },
  ],
])('a read goes far back from a compaction for %s', async (_, compact) => {
  const { baton } = await deploy();
  const history = new History();
  for (let n = 0; n < 300; n++) history.progress(1);
  history.prompt();
  history.chain = history.chain.slice(-1);
  history.reply();
  for (let n = 0; n < 300; n++) history.progress(1);
  history.tools(2);
  compact(history);
  history.prompt();
  expect(await saidBySdk(history.rows)).toContain('user: prompt 300');
  await expectAsSdk(baton, history.rows);
});

it('a prompt that equals a field of its row is still a row', async () => {
  const history = new History();
  for (const text of ['user', history.prompt().uuid]) history.prompt(text);
  await expectAsSdk((await deploy()).baton, history.rows);
});

it('a live session shows a prompt typed during a tool in its export, and its fork is charged nothing', async () => {
  const store = new BatonSessionStore((await deploy()).baton, { project: 'shop' });
  const history = new History();
  history.prompt('<ide_selection>a.ts</ide_selection>\nTidy the shed.');
  history.tools(0);
  history.queued(0, 'Leave the ladder.');
  history.reply();
  await store.append({ projectKey: 'shop', sessionId }, history.rows);
  const source = store.session({ projectKey: 'shop', sessionId });
  expect(await textOf(source.export('text'))).toContain('Leave the ladder.');

  const fork = store.session({ projectKey: 'shop', ...(await forkSession(sessionId, { sessionStore: store })) });
  expect(await saidOf(fork)).toEqual(await saidOf(source));
  expect((await source.info()).summary).toMatchObject({ title: 'Tidy the shed.', tokenTotal: 22 });
  expect((await fork.info()).summary).toMatchObject({ title: 'Tidy the shed.', tokenTotal: 0 });
});
