// node --test examples/support-agent/agent.test.mjs
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { test } from 'node:test';
import { crashAtEveryWrite, startTestFleet } from 'agent-baton/testing';
import { startAgent } from './agent.mjs';
import { createServer } from './server.mjs';
import { createShop, scriptedModel } from './stand-ins.mjs';

const [MINUTE, HOUR] = [60_000, 3_600_000];
const PAYMENT = { id: 'delivery-1', chat: 'c', order: 7 };

async function* parseLines(input) {
  for await (const line of createInterface({ input })) yield JSON.parse(line);
}

async function all(items) {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
}

/** The service on a fleet, and what its customer, its manager and its bank do. */
async function serviceOn(fleet, model = scriptedModel) {
  const shop = createShop();
  await fleet.addHost((baton) => startAgent(baton, { model, shop }));
  const app = createServer(fleet.baton);
  const post = (url, payload) => app.inject({ method: 'POST', url, payload });
  const get = async (url) => (await app.inject(url)).json();
  async function stream(text) {
    const request = { method: 'POST', url: '/chats/c/messages', payload: { text }, payloadAsStream: true };
    return parseLines((await app.inject(request)).stream());
  }
  return {
    fleet,
    shop,
    post,
    stream,
    say: async (text) => all(await stream(text)),
    async approvals() {
      await fleet.advance(0);
      return get('/approvals');
    },
    /** All the text that the agent has written. */
    async replies() {
      await fleet.advance(0);
      const said = (await get('/chats/c/messages')).filter(({ role }) => role === 'assistant');
      return said.flatMap(({ content }) =>
        typeof content === 'string' ? content : content.flatMap(({ text }) => text ?? []),
      );
    },
  };
}

async function start(t, model) {
  const fleet = await startTestFleet();
  t.after(() => fleet.close());
  return serviceOn(fleet, model);
}

test('an answer is streamed', async (t) => {
  const { say } = await start(t);
  const lines = await say('Where is order 7?');
  assert.deepEqual(
    lines.flatMap(({ delta }) => delta ?? []),
    ['That ', 'is ', 'your ', 'teapot.'],
  );
  assert.equal(lines.at(-1).outcome.status, 'completed');
});

test("a tool's failure goes to the model", async (t) => {
  const { say, replies } = await start(t);
  await say('Refund order 99.');
  assert.deepEqual(await replies(), ['There is no order 99.']);
});

test('a refund is paid once and followed up two hours after the webhook, wherever the host dies', async () => {
  const { result } = await crashAtEveryWrite(async (fleet) => {
    const { say, post, approvals, replies, shop } = await serviceOn(fleet);
    await say('Refund order 7.');
    const [approval] = await approvals();
    await post('/approvals', { ...approval, answer: 'approve' });
    await fleet.advance(0);
    for (const delivery of [PAYMENT, PAYMENT]) await post('/webhooks/payment', delivery);
    await fleet.advance(2 * HOUR - 5 * MINUTE);
    const before = await replies();
    await fleet.advance(5 * MINUTE);
    return { before, later: (await replies()).slice(before.length), refunded: shop.refunded() };
  });
  assert.deepEqual(result, {
    before: ['I have asked a manager.', 'Order 7 is refunded.', 'The bank has sent the money for order 7.'],
    later: ['Has the money for order 7 arrived?'],
    refunded: [7],
  });
});

test('a refund that nobody approves within a day is not paid', async (t) => {
  const { fleet, say, post, approvals, replies, shop } = await start(t);
  await say('Refund order 7.');
  const [approval] = await approvals();
  await fleet.advance(24 * HOUR);
  assert.equal((await post('/approvals', { ...approval, answer: 'approve' })).statusCode, 409);
  assert.equal((await replies()).at(-1), 'The refund for order 7 was not approved.');
  assert.deepEqual(shop.refunded(), []);
});

test('an approval that is sent twice does not approve the next refund', async (t) => {
  const { say, post, approvals, shop } = await start(t);
  await say('Refund order 7.');
  const yes = { ...(await approvals())[0], answer: 'approve' };
  await post('/approvals', yes);
  await say('Refund order 8.');
  const [next] = await approvals();
  for (const { session } of [yes, next]) assert.equal((await post('/approvals', { ...yes, session })).statusCode, 409);
  assert.deepEqual(await approvals(), [{ ...next, prompt: 'Refund $900 for order 8?' }]);
  assert.deepEqual(shop.refunded(), [7]);
});

test('an answer that is generated again pays no second refund, and a call id that is reused loses none', async (t) => {
  let ids = 0;
  const withNewIds = async (messages, options) => {
    const { content } = await scriptedModel(messages, options);
    return { content: content.map((block) => (block.id ? { ...block, id: `call_${++ids}` } : block)) };
  };
  // The scripted model gives every call the same id.
  for (const model of [withNewIds, scriptedModel]) {
    const { fleet, say, post, approvals, shop } = await start(t, model);
    for (const order of [7, 7, 8]) {
      await say(`Refund order ${order}.`);
      for (const approval of await approvals()) await post('/approvals', { ...approval, answer: 'approve' });
      await fleet.advance(0);
    }
    assert.deepEqual(shop.refunded(), [7, 8]);
  }
});

test('Stop ends the answer, and leaves the approval and the webhook behind it alone', async (t) => {
  const slowModel = async (messages, options) => {
    if (!JSON.stringify(messages.at(-1)).includes('a long story')) return scriptedModel(messages, options);
    options.onText('Once upon ');
    await once(options.signal, 'abort');
    throw options.signal.reason;
  };
  const { say, stream, post, approvals, replies } = await start(t, slowModel);
  await say('Refund order 8.');
  const open = await approvals();

  const seen = [];
  for await (const update of await stream('Tell me a long story.')) {
    seen.push(update);
    if (update.type !== 'delta') continue;
    await post('/webhooks/payment', PAYMENT);
    await post('/chats/c/stop', { turn: seen[0].turn });
  }
  assert.deepEqual(
    seen.map(({ type }) => type),
    ['accepted', 'delta', 'abandoned', 'ended'],
  );
  assert.equal(seen.at(-1).outcome.status, 'stopped');
  assert.deepEqual([open.length, await approvals()], [1, open]);
  assert.deepEqual(await replies(), ['I have asked a manager.', 'The bank has sent the money for order 7.']);
});

for (const [what, error, expected] of [
  ['keeps failing in mid-stream', new Error('529 overloaded'), 20],
  ['refuses for good', Object.assign(new Error('400 context too long'), { final: true }), 1],
]) {
  test(`a model that ${what} fails the turn after ${expected} of its calls`, async (t) => {
    let calls = 0;
    const { fleet, stream } = await start(t, (_messages, { onText }) => {
      calls++;
      onText('Hel');
      throw error;
    });
    const updates = await stream('Hello');
    await fleet.advance(24 * HOUR);
    const seen = await all(updates);
    assert.equal(calls, expected);
    assert.equal(seen.filter(({ type }) => type === 'abandoned').length, expected);
    assert.equal(seen.at(-1).outcome.error.message, error.message);
  });
}
