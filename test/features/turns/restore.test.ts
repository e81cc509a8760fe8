import { expect, test } from 'vitest';
import { restore, workOnce } from '../../../workers/index.js';
import { startStandalone } from '../../support/servers.js';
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
