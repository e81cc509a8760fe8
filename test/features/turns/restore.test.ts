import { expect, test } from 'vitest';
import { restore, workOnce } from '../../../workers/index.js';
import { collect, deploy } from '../../support/deployment.js';
import { startStandalone } from '../../support/servers.js';
import { until } from '../../support/until.js';
import { input, note, POOL, questionsOf, recordOf, settled, withAgent } from './support.js';

const OF_TURNS = /^(turn|wait|timer|retrySeq|ackedSeq|inputSeq|entries|\w+Input$)/;
const parsed = (fields) =>
  Object.fromEntries(
    Object.entries(fields).flatMap(([name, text]) =>
      OF_TURNS.test(name) ? [[name, /^(waits|timers)$/.test(name) ? JSON.parse(text) : text]] : [],
    ),
  );

test('a waiting turn, its queue and its timers come back from the archive as they were, and go on', async () => {
  const node = await startStandalone();
  const keys = [];
  const { baton, session } = await withAgent(
    async (turn) => {
      if (turn.input.content !== 'a') return;
      await turn.step('pay', ({ idempotencyKey }) => keys.push(idempotencyKey));
      if (turn.attempt === 1) throw new Error('once');
      const taken = await turn.waitFor('paid', { type: 'paid' });
      const answer = await Promise.race([
        turn.ask('q', { prompt: 'Go?', timeoutMs: 1e7 }),
        turn.sleep('s', 1e8),
        turn.waitFor('w', { type: 'x' }),
      ]);
      return note([taken, answer, turn.attempt]);
    },
    { retry: { initialMs: 1 } },
    { redis: node.url },
  );
  const { firstSeq } = await session.send([input('a'), input('b'), { type: 'paid' }, input('c')]);
  const [{ id }] = await questionsOf(session);
  await session.turns.stop({ turn: firstSeq + 3 });
  for (const name of ['kept', 'cleared']) await session.timers.set(name, input(name), { afterMs: 1e7, pool: 'other' });
  await session.timers.clear('cleared');
  await workOnce(baton);
  const before = parsed(await recordOf(baton));

  await node.client().flushall();
  await restore(baton);
  expect(parsed(await recordOf(baton))).toEqual(before);
  await session.answer(id, 'yes');
  expect((await session.turns.wait(firstSeq)).reply).toEqual([note([{ type: 'paid' }, 'yes', 2])]);
  await settled(session);
  expect(keys).toHaveLength(1);
});

test('retention leaves an open turn and a timer alone, and a cold session takes turns', async () => {
  const { baton, session } = await withAgent(async (turn) => note(await turn.ask('q', 'Go?')));
  const timed = await baton.create({ id: 'timed' });
  await timed.timers.set('t', input('later'), { afterMs: 1e7 });
  const { turn } = await session.turns.request(input('a'), { untilWaiting: true });
  await baton.project().configure({ retention: { coldAfterMs: 0, deleteAfterMs: 0 } });
  expect((await workOnce(baton)).retention).toEqual([]);

  await baton.project().configure({ retention: { deleteAfterMs: null } });
  await session.answer((await questionsOf(session))[0].id, 1);
  await settled(session);
  await workOnce(baton);
  expect((await session.info()).cold).toBe(true);
  expect((await session.turns.wait(turn)).reply).toEqual([note(1)]);
  expect((await session.turns.request(input('b'), { ...POOL, untilWaiting: true })).status).toBe('waiting');
});

test('a timer that fires again after a restore gives its steps the same keys, and one that is set again does not', async () => {
  const node = await startStandalone();
  const keys = [];
  const pay = async (turn) => void (await turn.step('pay', ({ idempotencyKey }) => keys.push(idempotencyKey)));
  const { baton } = await deploy({ redis: node.url });
  const session = await baton.create({ pool: 'rent' });
  // Nothing fires it before a host is there.
  const at = new Date((await session.timers.set('rent', input('due'), { afterMs: 5 })).at);
  await workOnce(baton, { only: ['archiver'] });
  baton.agent({ pool: 'rent' }, pay);
  await until(() => keys.length === 1);
  await node.client().flushall();
  await restore(baton);
  await until(() => keys.length === 2);
  await session.timers.set('rent', input('due'), { at });
  await until(() => keys.length === 3);
  expect([keys[1] === keys[0], keys[2] === keys[0]]).toEqual([true, false]);
});

test('a late result is not given to another input that has taken its seq', async () => {
  const node = await startStandalone();
  let finishFirst;
  const { baton, session } = await withAgent(
    async (turn) => {
      const { content } = turn.input;
      if (content === 'second') await turn.ask('q', { prompt: 'Go?' });
      const pay = async () => {
        if (content === 'first') await new Promise((resolve) => (finishFirst = resolve));
        return `paid for ${content}`;
      };
      return note(await turn.step('pay', pay));
    },
    {},
    { redis: node.url },
  );
  await workOnce(baton);
  const first = await session.send(input('first'));
  await until(() => finishFirst);
  await node.client().flushall();
  await restore(baton);
  const again = baton.session(session.id);
  expect(await again.send(input('second'))).toEqual(first);
  const [{ id }] = await questionsOf(again);
  finishFirst();
  await collect(again.read({ types: ['baton.turn_step_finished'], follow: true, limit: 1 }));
  await again.answer(id, 'yes');
  expect((await again.turns.wait(first.lastSeq)).reply).toEqual([note('paid for second')]);
});
