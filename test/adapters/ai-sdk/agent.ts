import { dynamicTool, LoadAPIKeyError, smoothStream, streamText, ToolLoopAgent, tool } from 'ai';
import { expect, test, vi } from 'vitest';
import { z } from 'zod';
import { turnHandler } from '../../../src/adapters/ai-sdk/index.js';
import { collect, eventsOf } from '../../support/deployment.js';
import { until } from '../../support/until.js';
import {
  begins,
  call,
  calls,
  ends,
  finish,
  gate,
  isVersion7,
  payments,
  says,
  scripted,
  serve,
  stopWhen,
  WAIT,
} from './support.js';

const prompt = (content: string, more = {}) => ({ type: 'user_input', content, ...more });
const ask = (session, text: string, more = {}) =>
  session.turns.request(prompt(text, more), { ...WAIT, untilWaiting: true });
const begin = async (agent, options?) => (await serve(agent, options)).baton.create({ pool: 'chat' });
const lastOutputs = (model) => model.prompts.at(-1).flatMap(({ role, content }) => (role === 'tool' ? content : []));

async function answer(session, turn: number, ...answers) {
  for (const given of answers) {
    await session.answer((await session.info()).question.id, given);
    await session.turns.wait(turn, { ...WAIT, untilWaiting: true });
  }
  return session.turns.wait(turn, { ...WAIT, untilWaiting: true });
}

/** Expects the model to be sent the same with and without Baton, also when every response is replayed after a failure. */
async function expectSame(responses, settings) {
  const alone = scripted(...responses);
  const messages = [];
  for (const content of ['One.', 'Two.']) {
    messages.push({ role: 'user', content });
    const result = streamText({ model: alone, stopWhen, ...settings, messages: [...messages] });
    messages.push(...((await result.responseMessages) ?? (await result.response).messages));
  }
  const served = scripted(...responses.flatMap((response) => [new Error('The connection was lost.'), response]));
  const session = await begin({ model: served, ...settings });
  for (const content of ['One.', 'Two.']) expect(await ask(session, content)).toMatchObject({ status: 'completed' });
  expect(served.prompts).toEqual(alone.prompts.flatMap((sent) => [sent, sent]));
  return session;
}

test("reasoning, signatures, files, sources and the provider's own tools go back to the model as without Baton", async () => {
  const signed = (signature: string) => ({ providerMetadata: { google: { signature } } });
  const bytes = new Uint8Array([1, 2, 3]);
  await expectSame(
    [
      calls(
        ...begins('Let me see.', 'reasoning'),
        { type: 'reasoning-end', id: '0', ...signed('a') },
        { ...call('search', { q: 'birds' }, 'server_1'), providerExecuted: true, dynamic: true },
        { type: 'tool-result', toolCallId: 'server_1', toolName: 'search', result: [{ url: 'a' }], dynamic: true },
        { type: 'source', sourceType: 'url', id: 's', url: 'https://example.com/' },
        { type: 'file', mediaType: 'audio/x-test', data: isVersion7 ? { type: 'data', data: bytes } : bytes },
        ...begins('Paying.'),
        { type: 'text-end', id: '0', ...signed('b') },
        { ...call('pay', { amount: 1 }), ...signed('c') },
      ),
      says('Paid.'),
      says('Again.'),
    ],
    payments(),
  );
});

test('data, generators, errors, invalid calls and toModelOutput give the model what they give without Baton', async () => {
  const inputSchema = z.object({});
  const tools = {
    rows: dynamicTool({ inputSchema, execute: () => [{ type: 'order', at: 0, gone: undefined }] }),
    texts: tool({ inputSchema, execute: () => [{ type: 'text', text: 'a row' }] }),
    nothing: tool({ inputSchema, execute: () => {} }),
    steps: tool({
      inputSchema,
      async *execute() {
        yield 'begun';
        yield 'done';
      },
    }),
    broken: tool({ inputSchema, execute: () => Promise.reject(new RangeError('Too far.')) }),
    shortened: tool({
      inputSchema,
      execute: () => [{ type: 'text', text: 'long' }],
      toModelOutput: ({ output }) => ({ type: 'text', value: `${output.length} row` }),
    }),
    ...payments().tools,
  };
  const made = Object.keys(tools).map((name) => call(name, {}, name));
  const session = await expectSame(
    [calls(...made, call('unknown', {}, 'unknown'), call('pay', '{"amount', 'cut')), says('Done.'), says('Again.')],
    { tools },
  );
  expect((await session.messages()).repairs.filter(({ kind }) => kind.startsWith('result'))).toEqual([]);
});

test('prepareStep may change the model, and stopWhen ends the turn', async () => {
  const [first, second] = [1, 2].map((amount) => scripted(calls(call('pay', { amount }))));
  const { tools, paid } = payments();
  const session = await begin({
    model: first,
    tools,
    prepareStep: ({ stepNumber }) => (stepNumber === 1 ? { model: second } : undefined),
    stopWhen: ({ steps }) => steps.length === 2,
  });
  expect(await ask(session, 'Pay.')).toMatchObject({ status: 'completed', reply: [{ stopReason: 'tool-calls' }] });
  expect(paid).toEqual([1, 2]);
  expect((await session.info()).summary.tokenTotal).toBe(14);
});

test('an agent gets the options of the input, and the tools that its prepareCall gives are steps', async () => {
  const { tools, paid } = payments();
  const model = scripted(calls(call('pay', { amount: 1 })), new Error('Lost.'), says('Paid.'));
  const agent = new ToolLoopAgent({
    model,
    callOptionsSchema: z.object({ user: z.string() }),
    prepareCall: ({ options, ...call }) => ({ ...call, tools, instructions: `Help ${options.user}.` }),
  });
  const session = await begin(async () => agent);
  expect(await ask(session, 'Pay.', { options: { user: 'Ann' } })).toMatchObject({ status: 'completed' });
  expect(model.prompts[0][0]).toMatchObject({ role: 'system', content: 'Help Ann.' });
  expect(paid).toEqual([1]);
  expect(await ask(session, 'Pay.', { options: { user: 1 } })).toMatchObject({ status: 'failed' });
  expect((await collect(session.turns.list())).at(-1).failedAttempts).toEqual([]);
});

test.each(['settings', 'an agent'])('the callbacks of %s that end a step or a run are called once each', async (as) => {
  const [onStepFinish, onFinish] = [vi.fn(), vi.fn()];
  const model = scripted(calls(call('pay', { amount: 1 })), calls(call('pay', { amount: 2 })), says('Paid.'));
  const settings = { model, tools: payments({ needsApproval: true }).tools, onStepFinish, onFinish };
  const session = await begin(as === 'settings' ? settings : new ToolLoopAgent(settings));
  const { turn } = await ask(session, 'Pay.');
  expect(await answer(session, turn, 'approve', 'approve')).toMatchObject({ status: 'completed' });
  expect(onStepFinish.mock.calls.map(([{ text }]) => text)).toEqual(['', '', 'Paid.']);
  expect(onFinish).toHaveBeenCalledTimes(3);
});

test('a call that was denied does not run when its policy has changed, and an edit keeps its approval', async () => {
  let limit = 100;
  const { tools, paid } = payments({
    inputSchema: z.object({ amount: z.number(), currency: z.string().default('EUR') }),
    needsApproval: ({ amount }) => amount > limit,
  });
  const model = scripted(...[500, 9000, 9000].map((amount) => calls(call('pay', { amount }))), says('Done.'));
  const session = await begin({ model, tools, experimental_toolApprovalSecret: 'secret' });
  const { turn } = await ask(session, 'Pay.');
  limit = 1000;
  const edits = [90, 'all'].map((amount) => ({ choice: 'approve', input: { amount } }));
  expect(await answer(session, turn, 'deny', ...edits)).toMatchObject({ status: 'completed' });
  expect(paid).toEqual([90]);
  expect(lastOutputs(model).map(({ output }) => output.type)).toEqual(['execution-denied', 'text', 'error-text']);
  expect((await session.recovery()).calls).toEqual([]);
});

test.runIf(isVersion7)(
  'toolApproval may approve, deny or ask, and may still deny what a person has approved',
  async () => {
    const { tools, paid } = payments();
    const statuses = { 1: 'approved', 2: { type: 'denied', reason: 'Never.' }, 3: 'user-approval', 4: 'user-approval' };
    const model = scripted(
      calls(...[1, 2, 3, 4].map((amount) => call('pay', { amount }, `c${amount}`))),
      says('Done.'),
    );
    const session = await begin({ model, tools, toolApproval: ({ toolCall }) => statuses[toolCall.input.amount] });
    const { turn } = await ask(session, 'Pay.');
    expect((await session.info()).questions.map(({ data }) => data.input.amount)).toEqual([3, 4]);
    statuses[4] = 'denied';
    expect(await answer(session, turn, 'approve', 'approve')).toMatchObject({ status: 'completed' });
    expect(paid).toEqual([1, 3]);
    const denied = (await eventsOf(session)).filter(({ denied }) => denied);
    expect(denied).toMatchObject([{ id: 'c2', content: 'Never.' }, { id: 'c4' }]);
  },
);

test("a provider's own request for approval is a question", async () => {
  const request = { type: 'tool-approval-request', approvalId: 'mcp_1', toolCallId: 'call_0' };
  const model = scripted(
    calls({ ...call('wipe', {}), providerExecuted: true, dynamic: true }, request),
    says('Wiped.'),
  );
  const session = await begin({ model });
  const { turn } = await ask(session, 'Wipe.');
  expect(await answer(session, turn, 'approve')).toMatchObject({ status: 'completed' });
  expect(lastOutputs(model)).toMatchObject([{ type: 'tool-approval-response', approvalId: 'mcp_1', approved: true }]);
});

test('a repair is made once, and a person is asked about the repaired call', async () => {
  const { tools, paid } = payments({ needsApproval: true });
  let amount = 5;
  const experimental_repairToolCall = async ({ toolCall }) => ({ ...toolCall, input: `{"amount":${amount}}` });
  const model = scripted(calls(call('pay', '{amount: five}')), says('Paid.'));
  const session = await begin({ model, tools, experimental_repairToolCall });
  const { turn } = await ask(session, 'Pay.');
  expect((await session.info()).question.data.input).toEqual({ amount: 5 });
  amount = 5000;
  expect(await answer(session, turn, 'approve')).toMatchObject({ status: 'completed' });
  expect(paid).toEqual([5]);
});

test('two calls of one response with the same id each run, with idempotency keys of their own', async () => {
  const keys = [];
  const { tools } = payments({ execute: ({ amount }, { idempotencyKey }) => keys.push(idempotencyKey) && amount });
  const model = scripted(
    calls(call('pay', { amount: 1 }), call('pay', { amount: 2 })),
    new Error('Lost.'),
    says('Paid.'),
  );
  await ask(await begin({ model, tools }), 'Pay.');
  expect(new Set(keys).size).toBe(2);
  expect(keys).toHaveLength(2);
  expect(lastOutputs(model).map(({ output }) => output.value)).toEqual([1, 2]);
});

test('transforms change the text before it is stored or streamed, once, and may stop the response', async () => {
  const { tools, paid } = payments();
  const censor = ({ stopStream }) =>
    new TransformStream({
      transform(part, controller) {
        if (part.text?.includes('secret')) stopStream();
        else controller.enqueue(part.text ? { ...part, text: `<${part.text}>` } : part);
      },
    });
  const model = scripted(
    calls(...says('One two').slice(0, -1), call('pay', { amount: 1 })),
    new Error('Lost.'),
    calls(call('pay', { amount: 2 }), ...begins('The secret '), { type: 'text-delta', id: '0', delta: 'is 42' }),
  );
  const session = await begin({ model, tools, experimental_transform: [smoothStream({ delayInMs: null }), censor] });
  expect(await ask(session, 'Tell.')).toMatchObject({ status: 'completed' });
  expect(model.prompts.at(-1)[1].content[0].text).toBe('<One ><two>');
  expect(JSON.stringify(await collect(session.read()))).not.toMatch(/secret|is 42/);
  expect(paid).toEqual([1]);
});

test('a stream that breaks off is tried again, and none of its calls runs', async () => {
  const { tools, paid } = payments();
  const model = scripted(
    [call('pay', { amount: 1 }), { type: 'error', error: new Error('Overloaded.') }, finish('tool-calls')],
    [...begins('Half'), call('pay', { amount: 2 })],
    says('Whole.'),
  );
  const session = await begin({ model, tools });
  expect(await ask(session, 'Pay.')).toMatchObject({ reply: [{ content: [{ text: 'Whole.' }] }] });
  expect(paid).toEqual([]);
});

test("a model that keeps failing, and the SDK's timeout, each fail the turn", async () => {
  const model = scripted(
    ...Array(3).fill(new Error('Lost.')),
    [...begins('Slow'), gate(), ...ends('.')],
    says('Fine.'),
  );
  const session = await begin((turn) => ({ model, timeout: turn.input.content === 'Slow?' ? 100 : undefined }));
  expect(await ask(session, 'Lost?')).toMatchObject({ status: 'failed', error: { message: 'Lost.' } });
  expect(await ask(session, 'Slow?')).toMatchObject({ status: 'failed' });
  expect(await ask(session, 'Fine?')).toMatchObject({ status: 'completed' });
  expect(model.prompts).toHaveLength(5);
});

test("a missing key fails the turn at once, and an error in the provider's own JSON keeps its words", async () => {
  const overloaded = [{ type: 'error', error: { type: 'overloaded_error', message: 'Overloaded.' } }];
  const model = scripted(new LoadAPIKeyError({ message: 'No key.' }), ...Array(3).fill(overloaded));
  const session = await begin({ model });
  for (const message of ['No key.', 'Overloaded.'])
    expect(await ask(session, 'Hello.')).toMatchObject({ status: 'failed', error: { message } });
  expect(model.prompts).toHaveLength(4);
});

test('a call that nobody approves in time is denied', async () => {
  const { tools, paid } = payments({ needsApproval: true });
  const model = scripted(calls(call('pay', { amount: 1 })), says('Not paid.'));
  const session = await begin({ model, tools }, { approvalTimeoutMs: 1 });
  expect(await session.turns.request(prompt('Pay.'), WAIT)).toMatchObject({ status: 'completed' });
  expect([lastOutputs(model)[0].output.reason, paid]).toEqual([expect.stringContaining('in time'), []]);
});

test('a sub-agent in a tool does not run again on a replay', async () => {
  const { tools, paid } = payments();
  const helper = new ToolLoopAgent({ model: scripted(calls(call('pay', { amount: 1 })), says('Helped.')), tools });
  const execute = async () => (await helper.stream({ prompt: 'Help.' })).text;
  const model = scripted(calls(call('help', {})), new Error('Lost.'), says('Done.'));
  await ask(await begin({ model, tools: { help: tool({ inputSchema: z.object({}), execute }) } }), 'Go.');
  expect([lastOutputs(model)[0].output.value, paid]).toEqual(['Helped.', [1]]);
});

test('a tool without execute ends the turn when no browser can run it', async () => {
  const model = scripted(calls(call('done', { amount: 1 })));
  const session = await begin({ model, tools: { done: tool({ inputSchema: z.object({ amount: z.number() }) }) } });
  expect(await ask(session, 'Go.')).toMatchObject({ reply: [{ content: [{ name: 'done', input: { amount: 1 } }] }] });
});

test('a tool that was cut off runs again, with the same key, only if it is named as repeatable', async () => {
  const keys = { look: [], pay: [] };
  const toolOf = (name: string) =>
    tool({
      inputSchema: z.object({}),
      execute: (_, { idempotencyKey }) => (keys[name].push(idempotencyKey) === 1 ? gate() : 'done'),
    });
  const model = scripted(calls(call('look', {}, 'a'), call('pay', {}, 'b')), says('Done.'));
  const agent = { model, stopWhen, tools: { look: toolOf('look'), pay: toolOf('pay') } };
  const { baton } = await serve(agent, { repeatableTools: ['look'] });
  baton.agent({ pool: 'other' }, turnHandler(agent, { repeatableTools: ['look'] }));
  const session = await baton.create({ pool: 'chat' });
  const { lastSeq } = await session.send(prompt('Go.'));
  await until(() => keys.look.length + keys.pay.length === 2);
  await session.handoff({
    expectedOwnerVersion: (await session.info()).ownerVersion,
    to: { pool: 'other' },
    force: true,
  });
  await session.turns.wait(lastSeq, WAIT);
  expect([keys.look.length, new Set(keys.look).size, keys.pay.length]).toEqual([2, 1, 1]);
  expect(lastOutputs(model).map(({ output }) => output.value)).toEqual(['done', expect.stringContaining('may have')]);
});

test('input of another type fails its turn, unless a user_input is stored for it', async () => {
  const model = scripted(says('Reminded.'));
  const session = await begin(async (turn) => {
    if (turn.input.type === 'reminder') await turn.append('prompt', prompt('Remind me.'));
    return { model };
  });
  const error = { message: expect.stringContaining('Send a user_input') };
  expect(await session.turns.request({ type: 'webhook' }, WAIT)).toMatchObject({ status: 'failed', error });
  expect(await session.turns.request({ type: 'reminder' }, WAIT)).toMatchObject({ status: 'completed' });
  expect(model.prompts).toMatchObject([[{ content: [{ text: 'Remind me.' }] }]]);
});

test.each([
  [{}, 'expected a ToolLoopAgent'],
  [{ version: 'agent-v1', stream() {} }, 'expected a ToolLoopAgent'],
  [{ model: 'a/b', prompt: 'Hi.' }, 'come from the session'],
])('%j is refused', (agent, problem) => {
  expect(() => turnHandler(agent)).toThrow(problem);
});
