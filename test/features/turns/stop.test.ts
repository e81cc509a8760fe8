import { describe, expect, test } from 'vitest';
import { isStepFailure } from '../../../src/index.js';
import { deploy, eventsOf } from '../../support/deployment.js';
import { until } from '../../support/until.js';
import { gate, input, ofType, POOL, questionsOf, refusal, says, settled, withAgent } from './support.js';

const statusesOf = (session, ...turns) =>
  Promise.all(turns.map(async (turn) => (await session.turns.wait(turn)).status));
const asking = async (turn) => (turn.input.content === 'ask' ? says(await turn.ask('q', 'Go?')) : says('ok'));

describe('stop', () => {
  test('signals the step under way, records its late result, and admits no other', async () => {
    const pay = gate();
    const ran = [];
    const { session, join } = await withAgent(async (turn) => {
      await turn.tool('pay', { id: 'c', name: 'pay' }, pay.pass).catch(() => {});
      await turn.step('ship', () => ran.push('ship'), { repeatable: true });
      return says('Done.');
    });
    const { lastSeq: turn } = await session.send(input('a'));
    await pay.entered();
    expect(await (await join()).session('s').turns.stop({ reason: 'Enough.' })).toEqual({ turn });
    expect(await session.turns.wait(turn)).toEqual({
      turn,
      status: 'stopped',
      reply: [],
      error: { message: 'Enough.' },
    });
    await until(() => pay.state.signal.aborted);
    pay.open('paid');
    await settled(session);
    expect((await eventsOf(session)).map(({ type }) => type)).toEqual(['user_input', 'tool_use', 'tool_result']);
    expect(await ofType(session, 'baton.turn_step_finished')).toMatchObject([{ late: true }]);
    expect([ran, await session.turns.stop()]).toEqual([[], {}]);
  });

  test.each([true, false])(
    'once it has resolved no step starts, though the host has not heard (repeatable: %s)',
    async (repeatable) => {
      const ran = [];
      const { session } = await withAgent(async (turn) => {
        await turn.step('first', () => 1);
        await turn.session.turns.stop();
        await turn.step('next', () => ran.push(turn.id), { repeatable });
      });
      expect((await session.turns.request(input('a'))).status).toBe('stopped');
      await settled(session);
      expect(ran).toEqual([]);
    },
  );

  test('ends one turn, open or queued, and leaves other input and timers alone', async () => {
    const { session } = await withAgent(asking);
    const { firstSeq } = await session.send([input('ask'), input('b'), input('c')]);
    const [{ id }] = await questionsOf(session);
    await session.timers.set('later', { type: 'reminder' }, { afterMs: 1e7 });
    await session.turns.stop({ turn: firstSeq + 2 });
    await session.turns.stop();
    expect(await refusal(session.answer(id, 'yes'))).toMatchObject({ reason: 'question_not_open' });
    expect(await statusesOf(session, firstSeq, firstSeq + 1, firstSeq + 2)).toEqual([
      'stopped',
      'completed',
      'stopped',
    ]);
    await settled(session);
    expect([(await ofType(session, 'baton.turn_ended')).length, (await session.timers.list()).length]).toEqual([3, 1]);
  });
});

test('cancel stops the turn, the queue and the timers, and later input is served', async () => {
  const { session } = await withAgent(asking);
  const { firstSeq } = await session.send([input('ask'), input('b')]);
  await questionsOf(session);
  await session.timers.set('later', { type: 'reminder' }, { afterMs: 1e7 });
  await session.cancel();
  const { lastSeq } = await session.send(input('c'), { whenBusy: 'reject' });
  expect(await statusesOf(session, firstSeq, firstSeq + 1, lastSeq)).toEqual(['stopped', 'stopped', 'completed']);
  expect(await session.timers.list()).toEqual([]);
});

describe('whenBusy', () => {
  test('reject stores one of many that race, before any host has come', async () => {
    const session = await (await deploy()).baton.create(POOL);
    const sent = await Promise.allSettled([1, 2, 3, 4].map((n) => session.send(input(`${n}`), { whenBusy: 'reject' })));
    expect(sent.map(({ reason }) => reason?.code).sort()).toEqual([
      'SESSION_BUSY',
      'SESSION_BUSY',
      'SESSION_BUSY',
      undefined,
    ]);
    expect(await eventsOf(session)).toHaveLength(1);
  });

  test('interrupt stops a turn that waits, runs or has yet to begin', async () => {
    const { baton } = await deploy();
    const session = await baton.create(POOL);
    const model = gate();
    const send = async (text) => (await session.send(input(text), { whenBusy: 'interrupt' })).lastSeq;
    const turns = [await send('unclaimed'), await send('ask')];
    baton.agent(POOL, (turn) => (turn.input.content === 'run' ? turn.model('m', model.pass) : asking(turn)));
    await questionsOf(session);
    turns.push(await send('run'));
    await model.entered();
    turns.push(await send('last'));
    expect(await statusesOf(session, ...turns)).toEqual(['stopped', 'stopped', 'stopped', 'completed']);
  });
});

test('giving up a wait names the turn, which goes on', async () => {
  const { session } = await withAgent(asking);
  const { code, turn } = await refusal(session.turns.request(input('ask'), { timeoutMs: 20 }));
  expect(code).toBe('TURN_UNFINISHED');
  expect(await refusal(session.turns.wait(turn, { signal: AbortSignal.abort() }))).toMatchObject({
    reason: 'aborted',
    turn,
  });
  await session.answer((await questionsOf(session))[0].id, 'yes');
  expect((await session.turns.wait(turn)).reply).toEqual([says('yes')]);
});

test.each([true, false])('stopping input that a waitFor took stops that turn (received: %s)', async (received) => {
  const { session, server, join } = await withAgent(async (turn) => {
    await turn.waitFor('more', { type: 'user_input' });
    await turn.ask('q', 'Go?');
  });
  const { turn } = await session.turns.request(input('a'), { untilWaiting: true });
  if (!received) await server.close();
  const { lastSeq: taken } = await session.send(input('b'));
  if (received) await questionsOf(session);
  expect(await session.turns.stop({ turn: taken })).toEqual({ turn });
  (await join()).agent(POOL, () => says('ran'));
  expect(await statusesOf(session, turn, taken)).toEqual(['stopped', 'stopped']);
});

test("a stop withdraws the turn's handoff, and the session stays with its pool", async () => {
  const { session } = await withAgent(async (turn) => {
    if (turn.input.content === 'a') await turn.handoff('h', { to: { pool: 'nobody' }, timeoutMs: 600_000 });
    return says('ok');
  });
  await session.send(input('a'));
  await until(async () => (await ofType(session, 'baton.handoff_locked')).length);
  const { reply } = await session.turns.request(input('b'), { whenBusy: 'interrupt', timeoutMs: 5_000 });
  expect([reply, (await session.info()).pool]).toEqual([[says('ok')], 'chat']);
});

test("isStepFailure tells a tool's failure from a mistaken call and a stop", async () => {
  const errors = [];
  const { session } = await withAgent(async (turn) => {
    const use = (key, fn) => turn.tool(key, { name: 'tool' }, fn).catch((error) => errors.push(error));
    await use('fails', () => Promise.reject(new Error('no')));
    await use('fails', () => 1);
    await use('stopped', () => turn.session.turns.stop());
  });
  await session.send(input('a'));
  await until(() => errors.length === 3);
  expect(errors.map((error) => [error.code, isStepFailure(error)])).toEqual([
    [undefined, true],
    ['INVALID_INPUT', false],
    ['CANCELLED', false],
  ]);
});
