import { expect, test } from 'vitest';
import { Journal } from '../../../src/features/turns/journal.js';
import { resultOf } from '../../../src/features/turns/results.js';
import { collect, eventsOf } from '../../support/deployment.js';
import { until } from '../../support/until.js';
import { gate, input, ofType, POOL, questionsOf, settled, withAgent } from './support.js';

const call = { id: 'c', name: 'pay', input: {} };
const plan = { content: [{ type: 'tool_use', ...call }], usage: { input: 3, output: 4 } };

test.each(['model', 'tool'])("a %s's result that comes after its lease joins the conversation once", async (late) => {
  const slow = gate();
  const seen = [];
  const handler = async (turn) => {
    await turn.model('plan', late === 'model' ? slow.pass : () => plan);
    const paid = await turn.tool('pay', call, late === 'tool' ? slow.pass : () => 'paid');
    seen.push([paid, (await turn.messages()).messages]);
    await turn.ask('more', 'More?');
  };
  const { session, server, join } = await withAgent(handler);
  await session.send(input('a'));
  await slow.entered();
  await until(async () => (await session.info()).turn);
  await server.close({ graceMs: 0 });
  slow.open(late === 'model' ? plan : 'paid');
  await until(async () => (await ofType(session, 'baton.turn_step_finished')).some((event) => event.late));
  (await join()).agent(POOL, handler);
  await session.answer((await questionsOf(session))[0].id, 'no');
  await settled(session);

  const { messages } = await session.messages();
  expect(messages.at(-1).content).toMatchObject([{ type: 'tool_result', tool_use_id: 'c', content: 'paid' }]);
  expect(seen).toEqual([1, 2].map(() => ['paid', messages]));
  expect((await eventsOf(session)).map(({ type }) => type).join()).toBe('user_input,llm_response,tool_use,tool_result');
  expect([slow.state.entered, (await session.info()).summary.tokenTotal]).toEqual([1, 7]);
});

test("a tool's result that followed a stop is found by a replay, as when a failover has lost that stop", async () => {
  const pay = gate();
  const { session } = await withAgent((turn) => turn.tool('pay', call, pay.pass));
  const { lastSeq: turn } = await session.send(input('a'));
  await pay.entered();
  await session.turns.stop();
  pay.open('paid');
  await settled(session);
  await (await session.acquire()).release();

  const journal = new Journal([turn]);
  for (const record of await collect(session.read())) if (record.event.type !== 'baton.turn_ended') journal.add(record);
  const { ending, records } = journal.calls.get('pay');
  expect(resultOf(ending, records)).toBe('paid');
});
