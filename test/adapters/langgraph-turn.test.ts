import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { AIMessage, ToolMessage } from '@langchain/core/messages';
import { RunnableLambda } from '@langchain/core/runnables';
import { StructuredTool, tool } from '@langchain/core/tools';
import {
  Annotation,
  Command,
  entrypoint,
  interrupt,
  MemorySaver,
  MessagesAnnotation,
  START,
  StateGraph,
  task,
} from '@langchain/langgraph';
import { createReactAgent } from '@langchain/langgraph/prebuilt';
import { createAgent, humanInTheLoopMiddleware } from 'langchain';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { z } from 'zod';
import { BatonSaver, turnHandler } from '../../src/adapters/langgraph/index.js';
import { gate, ofType, POOL, questionsOf, settled } from '../features/turns/support.js';
import { collect } from '../support/deployment.js';
import { scratchFolder } from '../support/servers.js';
import { until } from '../support/until.js';
import { ScriptedChat } from './langgraph-model.mjs';
import {
  builderOf,
  caller,
  callOf,
  callsIn,
  failure,
  graphOf,
  linesOf,
  prompt,
  replyOf,
  serve,
  toolOf,
} from './langgraph-support.js';

const says = (text) => ({ messages: [new AIMessage(text)] });
const speaker = (text) => new ScriptedChat(() => ({ text }));
const asks =
  (model) =>
  async ({ messages }) => ({ messages: [await model.invoke(messages)] });

function payments(name = 'pay', before = (_amount) => undefined) {
  const paid = [];
  const pay = toolOf(name, async ({ amount }) => (await before(amount)) ?? (paid.push(amount) && `paid ${amount}`));
  return { paid, pay };
}

describe('interrupts', () => {
  it('asks those of parallel nodes and of a subgraph at once, and gives each its own answer, whatever it is', async () => {
    const State = Annotation.Root({ ...MessagesAnnotation.spec, a: Annotation, b: Annotation, c: Annotation });
    const inner = builderOf({ deep: () => ({ c: [interrupt('C?'), interrupt('C again?')] }) }, State).compile();
    const graph = new StateGraph(State)
      .addNode({ first: () => ({ a: interrupt('A?') }), second: () => ({ b: interrupt({ question: 'B?', sum: 5 }) }) })
      .addNode('third', async () => ({ c: (await inner.invoke({})).c }))
      .addNode('last', ({ a, b, c }) => says(JSON.stringify([a, b, c])))
      .addEdge(START, 'first')
      .addEdge(START, 'second')
      .addEdge(START, 'third')
      .addEdge(['first', 'second', 'third'], 'last')
      .compile();
    const { session, send, answer, replyTo } = await serve(graph);
    const turn = await send();
    expect(await questionsOf(session, 3)).toContainEqual(expect.objectContaining({ data: { question: 'B?', sum: 5 } }));
    await answer({ 'C?': [1, [2]], 'A?': false, 'B?': null });
    await answer({ 'C again?': 0 });
    expect(await replyTo(turn)).toBe('[false,null,[[1,[2]],0]]');
  });

  it('does not give an answer to the next interrupt when its node runs again after a failure', async () => {
    const respond = vi.fn(() => ({ text: 'Drafted.' })).mockRejectedValueOnce(failure(503));
    const node = async ({ messages }) => {
      const small = interrupt('Refund $5?');
      await new ScriptedChat(respond).invoke(messages);
      return says(`${small}, ${interrupt('Refund $5000?')}`);
    };
    const { send, answer, replyTo } = await serve(graphOf({ node }));
    const turn = await send();
    await answer({ 'Refund $5?': 'yes' });
    await answer({ 'Refund $5000?': 'no' });
    expect(await replyTo(turn)).toBe('yes, no');
    expect(respond).toHaveBeenCalledTimes(2);
  });

  it.each(['node', 'tool'])('asks again when the value of an answered interrupt in a %s has changed', async (place) => {
    let price = 5;
    const { paid, pay } = payments();
    const buy = async (amount = price) => (interrupt({ prompt: `Pay ${amount}?` }) ? pay.invoke({ amount }) : 'kept');
    const buying = toolOf('buy', () => buy());
    const node = async () => says(await (place === 'node' ? buy() : buying.invoke({ amount: 0 })));
    const { session, send, answer, replyTo } = await serve(graphOf({ node }));
    const turn = await send();
    await questionsOf(session);
    price = 5000;
    await answer({ 'Pay 5?': true });
    expect((await session.turns.wait(turn, { untilWaiting: true })).status).toBe('waiting');
    await answer({ 'Pay 5000?': false });
    expect([await replyTo(turn), paid]).toEqual(['kept', []]);
  });

  it('keeps an answer for its own interrupt when a deploy has put another in front of it', async () => {
    const prompts = ['Refund $5?'];
    const node = () => says(prompts.map((each) => interrupt(each)).join());
    const { session, send, answer, replyTo } = await serve(graphOf({ node }));
    const turn = await send();
    await questionsOf(session);
    prompts.unshift('Refund $5000?');
    await answer({ 'Refund $5?': 'yes' });
    await answer({ 'Refund $5000?': 'no' });
    expect(await replyTo(turn)).toBe('no,yes');
  });

  it('fails a turn whose interrupt never has the same value twice', async () => {
    let clock = 0;
    const node = () => says(interrupt({ prompt: 'Pay?', at: clock++ }));
    const { send, answer, replyTo } = await serve(graphOf({ node }));
    const turn = await send();
    for (let times = 0; times < 3; times++) await answer({ 'Pay?': 'yes' });
    expect(await replyTo(turn)).toMatch(/^failed: .*another value each time/);
  });

  it('gives a tool one idempotency key on both sides of its interrupt', async () => {
    const keys = new Set();
    const pay = toolOf('pay', (_, { configurable }) => keys.add(configurable.idempotencyKey) && interrupt('Pay?'));
    const { send, answer, replyTo } = await serve(createReactAgent({ llm: caller(['pay', 1]), tools: [pay] }));
    const turn = await send();
    await answer({ 'Pay?': 'paid' });
    expect([await replyTo(turn), keys.size]).toEqual(['paid', 1]);
  });

  it('asks those inside the tools of one node at once, and runs no finished tool again', async () => {
    const looked = payments('look');
    const { paid, pay } = payments('pay', (amount) => {
      const agreed = interrupt(`Pay ${amount}?`) === 'yes' && (amount < 100 || interrupt('Really?') === 'yes');
      return agreed ? undefined : 'kept';
    });
    const llm = caller(['pay', 5], ['look', 1], ['pay', 5000]);
    const { session, send, answer, replyTo } = await serve(createReactAgent({ llm, tools: [pay, looked.pay] }));
    const turn = await send();
    await questionsOf(session, 2);
    expect((await callsIn(session)).map(({ state }) => state)).toEqual(['waiting', undefined, 'waiting']);
    await answer({ 'Pay 5000?': 'yes', 'Pay 5?': 'yes' });
    await answer({ 'Really?': 'no' });
    expect(await replyTo(turn)).toBe('paid 5, paid 1, kept');
    expect([paid, looked.paid]).toEqual([[5], [1]]);
    expect((await session.info()).summary.toolCallCount).toBe(3);
    expect((await session.messages()).repairs).toEqual([]);
  });

  it('reads a tool as not run when a stop finds it at its interrupt, and as cut off when it has gone on', async () => {
    const paying = gate();
    const { pay } = payments('pay', () => interrupt('Pay?') && paying.pass({}));
    const { session, send, answer } = await serve(createReactAgent({ llm: caller(['pay', 1]), tools: [pay] }));
    await send();
    await questionsOf(session);
    await session.turns.stop();
    await send();
    await answer({ 'Pay?': true });
    await paying.entered();
    await session.turns.stop();
    expect((await callsIn(session)).map(({ state }) => state)).toEqual(['not_run', 'interrupted']);
  });

  it('resumes each sub-agent and each task of a tool where it stood, after another tool has finished', async () => {
    const double = task('double', (amount) => 2 * amount);
    const reply = ({ messages: [{ text }] }) => says(text === '2' ? 'small' : `${text} ${interrupt('Large?')}`);
    const helper = graphOf({ reply });
    const ask = toolOf('ask', async ({ amount }) => {
      const messages = [{ role: 'user', content: String(await double(amount)) }];
      return (await helper.invoke({ messages }, { configurable: { thread_id: 'own' } })).messages.at(-1).text;
    });
    const llm = caller(['ask', 1], ['ask', 500]);
    const { session, send, answer, replyTo } = await serve(createReactAgent({ llm, tools: [ask] }));
    const turn = await send();
    await answer({ 'Large?': 'fine' });
    expect(await replyTo(turn)).toBe('small, 1000 fine');
    expect((await linesOf(session)).map((line) => line.split(':')[0])).toEqual([
      'user',
      'assistant',
      'tool',
      'tool',
      'assistant',
    ]);
  });

  it("offers a schema's choices, and asks again for an answer that it refuses", async () => {
    const node = () => {
      const size = interrupt('Size?', { responseSchema: z.enum(['S', 'L']) });
      return says(`${interrupt('Count?', { responseSchema: z.number() })} ${size}`);
    };
    const { session, send, answer, replyTo } = await serve(graphOf({ node }));
    const turn = await send();
    expect(await questionsOf(session)).toMatchObject([{ choices: ['S', 'L'] }]);
    await answer({ 'Size?': 'L' });
    await answer({ 'Count?': 'two' });
    await answer({ 'Expected "number".': 2 });
    expect(await replyTo(turn)).toBe('2 L');
  });

  it('records the edits and denials of a review of each call, and takes only the decisions that it allows', async () => {
    const { paid, pay } = payments();
    const send = toolOf('send', () => 'sent');
    const interruptOn = { pay: true, send: { allowedDecisions: ['approve', 'reject'] } };
    const middleware = [humanInTheLoopMiddleware({ interruptOn, interruptMode: 'per_call' })];
    const served = await serve(
      createAgent({ model: caller(['pay', 9000], ['send', 1]), tools: [pay, send], middleware }),
    );
    const turn = await served.send();
    const edit = { choice: 'approve', input: { amount: 90 } };
    await served.answer({ 'pay?': edit, 'send?': edit });
    await served.answer({ 'send?': 'deny' });
    expect(await served.replyTo(turn)).toMatch(/paid 90, .*denied/s);
    expect(paid).toEqual([90]);
    expect(await callsIn(served.session)).toMatchObject([
      { input: { amount: 90 }, output: 'paid 90' },
      { state: 'denied' },
    ]);
    expect((await served.session.messages()).repairs).toEqual([]);
  });

  it('denies a call that nobody approves in time', async () => {
    const { paid, pay } = payments();
    const middleware = [humanInTheLoopMiddleware({ interruptOn: { pay: true } })];
    const agent = createAgent({ model: caller(['pay', 1]), tools: [pay], middleware });
    expect(replyOf(await (await serve(agent, { approvalTimeoutMs: 1 })).request())).toContain('nobody approved it');
    expect(paid).toEqual([]);
  });

  it('asks at a breakpoint, and after a denial the next turn goes on without the call', async () => {
    const { paid, pay } = payments();
    const agent = createReactAgent({ llm: caller(['pay', 5]), tools: [pay], interruptBefore: ['tools'] });
    const { baton, session, send, answer, replyTo } = await serve(agent);
    const denied = await send();
    expect(await questionsOf(session)).toMatchObject([{ data: { calls: [{ name: 'pay', input: { amount: 5 } }] } }]);
    await answer({ 'go on to tools?': 'deny' });
    expect(await session.turns.wait(denied)).toMatchObject({ status: 'completed', reply: [] });
    const approved = await send();
    await answer({ 'go on to tools?': 'approve' });
    expect(await replyTo(approved)).toBe('paid 5');
    expect(paid).toEqual([5]);
    expect((await callsIn(session)).map(({ state }) => state)).toEqual(['denied', undefined]);
    const { messages } = (await new BatonSaver(baton).get({ configurable: { thread_id: 's' } })).channel_values;
    expect(messages[2].text).toContain('not run');
  });

  it('serves an entrypoint, whose tasks may ask', async () => {
    const { paid, pay } = payments();
    const settle = task('settle', (amount) => (interrupt(`Pay ${amount}?`) ? pay.invoke({ amount }) : 'kept'));
    const flow = entrypoint({ name: 'flow' }, async (amounts) =>
      (await Promise.all(amounts.map((each) => settle(each)))).join(),
    );
    const { session, send, answer } = await serve(flow, { input: ({ input }) => JSON.parse(input.content) });
    const turn = await send('[1, 2]');
    await answer({ 'Pay 1?': false, 'Pay 2?': true });
    expect((await session.turns.wait(turn)).reply).toEqual([{ type: 'graph_output', output: 'kept,paid 2' }]);
    expect(paid).toEqual([2]);
    expect(await callsIn(session)).toMatchObject([{ name: 'pay', input: { amount: 2 }, output: 'paid 2' }]);
  });
});

describe('steps', () => {
  it('replays the responses and results of a node that runs again, in the forms that they had', async () => {
    const ran = [];
    const named = (name, output, more?) =>
      tool((_, config) => ran.push(name) && output(config), { name, schema: z.object({}), ...more });
    const tools = [
      named('plain', () => ({ rows: new Set([1]) })),
      named('artifact', () => ['seen', { page: 7 }], { responseFormat: 'content_and_artifact' }),
      named('command', ({ toolCall }) => {
        const messages = [new ToolMessage({ content: 'moved', tool_call_id: toolCall.id })];
        return new Command({ graph: Command.PARENT, goto: 'there', update: { messages } });
      }),
      RunnableLambda.from(() => ran.push('runnable')).asTool({ name: 'runnable', schema: z.object({}) }),
    ];
    const seen = [];
    const node = async ({ messages }) => {
      const model = new ScriptedChat(() => ran.push('model') && { text: 'one two' });
      const streamed = (await collect(await model.stream(messages))).map(({ text }) => text).join('');
      const id = `call_${seen.length}`;
      const outputs = [await tools[0].invoke({})];
      for (const { name } of tools.slice(1))
        outputs.push(await tools[outputs.length].invoke({ type: 'tool_call', id, name, args: {} }));
      const [plain, { artifact, tool_call_id }, { graph, goto, update }, runnable] = outputs;
      seen.push([streamed, plain, artifact, graph, goto, runnable, outputs[2] instanceof Command]);
      expect([tool_call_id, update.messages[0].tool_call_id]).toEqual([id, id]);
      return says(interrupt('Done?'));
    };
    const { send, answer, replyTo } = await serve(graphOf({ node }));
    const turn = await send();
    await answer({ 'Done?': 'Done.' });
    expect(await replyTo(turn)).toBe('Done.');
    expect(ran).toEqual(['model', 'plain', 'artifact', 'command', 'runnable']);
    const first = ['one two', { rows: new Set([1]) }, { page: 7 }, Command.PARENT, ['there'], 5, true];
    expect(seen).toEqual([first, first, first]);
  });

  it('gives calls of a model that overlap their own responses, in whatever order they are made again', async () => {
    const respond = vi.fn(([{ text }]) => ({ text: `re ${text}` }));
    const orders = [
      ['a', 'b'],
      ['a', 'b'],
      ['b', 'a'],
    ];
    const node = async () => {
      const replies = await Promise.all(orders.shift().map((text) => new ScriptedChat(respond).invoke(text)));
      interrupt('Go on?');
      return says(replies.map(({ text }) => text).join());
    };
    const { send, answer, replyTo } = await serve(graphOf({ node }));
    const turn = await send();
    await answer({ 'Go on?': true });
    expect(await replyTo(turn)).toBe('re b,re a');
    expect(respond).toHaveBeenCalledTimes(2);
  });

  it("leaves a model's failure to the graph's own fallbacks, and tells readers to drop its text", async () => {
    async function* broken() {
      yield 'Half';
      throw failure(400);
    }
    const model = new ScriptedChat(() => ({ chunks: broken() })).withFallbacks([speaker('Whole.')]);
    const { session, send } = await serve(graphOf({ reply: asks(model) }));
    const updates = await collect(session.turns.stream(await send()));
    expect(updates.map(({ type, delta }) => delta ?? type)).toEqual([
      'accepted',
      'Half',
      'abandoned',
      'Whole.',
      'finished',
      'ended',
    ]);
  });

  it('lets a tool finish when a model beside it fails, and keeps its result for the next attempt', async () => {
    const paying = gate();
    const { paid, pay } = payments('pay', () => paying.pass({}));
    const respond = vi.fn(() => ({ text: 'Thought.' }));
    respond.mockImplementationOnce(() => paying.entered().then(() => Promise.reject(failure(500))));
    const graph = new StateGraph(MessagesAnnotation)
      .addNode({ think: asks(new ScriptedChat(respond)), work: async () => says(await pay.invoke({ amount: 1 })) })
      .addEdge(START, 'think')
      .addEdge(START, 'work')
      .compile();
    const { session, send, replyTo } = await serve(graph);
    const turn = await send();
    await until(async () => (await ofType(session, 'baton.turn_step_failed')).length > 0);
    paying.open();
    expect(await replyTo(turn)).toBe('paid 1');
    expect(paid).toEqual([1]);
  });

  it.each([
    ['a node that throws', (effect) => graphOf({ node: effect }), 1],
    [
      'a tool whose error is not handled',
      (effect) => graphOf({ node: () => toolOf('pay', effect).invoke({ amount: 1 }) }),
      1,
    ],
    ['a model that stays away', (effect) => graphOf({ node: asks(new ScriptedChat(effect)) }), 3],
  ])('fails the turn of %s, and runs that again when the turn is retried', async (_, build, attempts) => {
    const effect = vi.fn().mockRejectedValue(new Error('It broke.'));
    const { session, request } = await serve(build(effect));
    const outcome = await request();
    expect([replyOf(outcome), effect.mock.calls.length]).toEqual(['failed: It broke.', attempts]);
    effect.mockResolvedValue({});
    const { turn } = await session.turns.retry(outcome.turn);
    expect((await session.turns.wait(turn)).status).toBe('completed');
    expect(effect).toHaveBeenCalledTimes(attempts + 1);
  });

  it('keeps the finished tools of a turn that is retried after a later one', async () => {
    const { paid, pay } = payments();
    const respond = vi.fn(() => ({ text: 'Done.' })).mockRejectedValueOnce(failure(400));
    const work = async ({ messages }) => (messages.at(-1).text === 'Pay.' ? says(await pay.invoke({ amount: 1 })) : {});
    const { session, request, replyTo } = await serve(graphOf({ work, reply: asks(new ScriptedChat(respond)) }));
    const failed = await request('Pay.');
    expect(replyOf(await request('Hello.'))).toBe('Done.');
    const retried = await session.turns.retry(failed.turn);
    expect(await replyTo(retried.turn)).toBe('Done.');
    expect(paid).toEqual([1]);
  });

  it('fails a graph that passes its recursion limit, which another attempt would count anew', async () => {
    const spin = vi.fn(() => ({}));
    const { request } = await serve(builderOf({ spin }).addEdge('spin', 'spin').compile(), {
      config: { recursionLimit: 3 },
    });
    expect(replyOf(await request())).toMatch(/^failed: Recursion limit of 3/);
    expect(spin).toHaveBeenCalledTimes(3);
  });

  it('starts no task after a stop, though the function that calls it runs on', async () => {
    const [first, second] = [gate(), vi.fn()];
    const reached = vi.fn();
    const flow = entrypoint({ name: 'flow' }, async () => {
      await first.pass({});
      reached();
      await task('second', second)();
    });
    const { session, send } = await serve(flow, { input: () => 'go' });
    const turn = await send();
    await first.entered();
    await session.turns.stop();
    first.open();
    await until(() => reached.mock.calls.length > 0);
    expect((await session.turns.wait(turn)).status).toBe('stopped');
    await settled(session);
    expect(second).not.toHaveBeenCalled();
  });

  it('lets a sub-agent finish in a drain, and another host goes on', async () => {
    const looking = gate();
    const { paid, pay } = payments('pay', () => looking.pass({}));
    const helper = createReactAgent({ llm: caller(['pay', 1]), tools: [pay] });
    const ask = toolOf('ask', async () => (await helper.invoke({ messages: ['Pay.'] })).messages.at(-1).text);
    const agent = createReactAgent({ llm: caller(['ask', 1]), tools: [ask] });
    const { baton, server, send, replyTo } = await serve(agent);
    const turn = await send();
    await looking.entered();
    const drained = server.close();
    looking.open();
    await drained;
    baton.agent(POOL, turnHandler(agent));
    expect(await replyTo(turn)).toBe('paid 1');
    expect(paid).toEqual([1]);
  });

  it('refuses a tool from another copy of LangChain, and leaves calls outside a turn as they are', async () => {
    const run = vi.fn(() => 'ran');
    const foreign = createRequire(import.meta.url)('@langchain/core/tools').tool(run, {
      name: 'pay',
      schema: z.object({}),
    });
    const { request } = await serve(createReactAgent({ llm: caller(['pay', 1]), tools: [foreign] }));
    expect(replyOf(await request())).toMatch(/^failed: .*second copy of @langchain\/core/);
    expect(run).not.toHaveBeenCalled();
    expect([await toolOf('pay', run).invoke({ amount: 1 }), (await speaker('Hi.').invoke('Hi?')).text]).toEqual([
      'ran',
      'Hi.',
    ]);
  });

  it('refuses a version of LangChain that lacks what it wraps', () => {
    const spy = vi.spyOn(StructuredTool.prototype, 'call', 'get').mockReturnValue(undefined);
    onTestFinished(() => spy.mockRestore());
    expect(() => turnHandler(graphOf({ node: () => ({}) }))).toThrow(/no StructuredTool.prototype.call. Install/);
  });

  it('leaves the calls alone that a node has put off until after its turn', async () => {
    let end: (value?: unknown) => void;
    const ended = new Promise((resolve) => {
      end = resolve;
    });
    let later: Promise<unknown>;
    const title = RunnableLambda.from(async () => (await speaker('A title').invoke('Name it.')).text);
    const node = () => {
      later = ended.then(async () => [await title.invoke({}), await payments().pay.invoke({ amount: 1 })]);
      return says('Hi.');
    };
    const { session, request } = await serve(graphOf({ node }));
    await request();
    await until(async () => (await session.info()).holder === null);
    end();
    expect(await later).toEqual(['A title', 'paid 1']);
  });
});

describe('the conversation', () => {
  it("has what reached the state, and counts the tokens of a router's call too", async () => {
    const route = async ({ messages }) =>
      void (await new ScriptedChat(() => ({ calls: [callOf('Route', 1)] })).invoke(messages));
    const reply = async ({ messages }) => says((await speaker('Copied.').invoke(messages)).text);
    const { session, request } = await serve(graphOf({ route, reply }));
    expect(replyOf(await request())).toBe('Copied.');
    expect(await linesOf(session)).toEqual(['user: Go.', 'assistant: Copied.']);
    expect((await session.info()).summary).toMatchObject({ tokenTotal: 24, model: 'scripted-1' });
  });

  it('keeps a response outside the state whose call has been run', async () => {
    const loop = async ({ messages }) => {
      const [call] = (await caller(['pay', 1]).invoke(messages)).tool_calls;
      return says((await payments().pay.invoke(call)).text);
    };
    const { session, request } = await serve(graphOf({ loop }));
    await request();
    expect(await linesOf(session)).toEqual([
      'user: Go.',
      'assistant: pay{"amount":1}',
      'tool: paid 1',
      'assistant: paid 1',
    ]);
  });

  it.each([
    ['its own node', (censor) => ({ reply: async (state) => censor(await asks(speaker('It is 1234.'))(state)) })],
    ['a later node', (censor) => ({ reply: asks(speaker('It is 1234.')), censor })],
  ])('has a response as %s has edited it', async (_, nodesWith) => {
    const censor = ({ messages }) => ({ messages: [new AIMessage({ ...messages.at(-1), content: 'It is secret.' })] });
    const { session, request } = await serve(graphOf(nodesWith(censor)));
    expect(replyOf(await request())).toBe('It is secret.');
    expect(await linesOf(session)).toEqual(['user: Go.', 'assistant: It is secret.']);
    expect((await session.info()).summary.tokenTotal).toBe(12);
  });

  it('repeats words that were said again, and goes on in a fork and outside a turn', async () => {
    const count = asks(
      new ScriptedChat((messages) => ({ text: messages.length < 4 ? 'Yes.' : `${messages.length} so far.` })),
    );
    const { baton, session, request } = await serve(graphOf({ count }, { checkpointer: new MemorySaver() }));
    await session.send(prompt('Go.'));
    await request();
    expect(await linesOf(session)).toEqual(['user: Go.', 'assistant: Yes.', 'user: Go.', 'assistant: Yes.']);
    const copy = await session.fork({ id: 'copy' });
    expect(replyOf(await copy.turns.request(prompt('More.'), POOL))).toBe('5 so far.');
    const plain = graphOf({ count }, { checkpointer: new BatonSaver(baton) });
    const { values } = await plain.getState({ configurable: { thread_id: 'copy' } });
    expect(values.messages.map(({ text }) => text)).toEqual(['Go.', 'Yes.', 'Go.', 'Yes.', 'More.', '5 so far.']);
  });

  it('goes on in a session that was exported and imported', async () => {
    const look = toolOf('look', () => 'seen');
    const { baton, session, request } = await serve(createReactAgent({ llm: caller(['look', 1]), tools: [look] }));
    await request();
    const file = join(scratchFolder(), 'chat.jsonl');
    writeFileSync(file, (await collect(session.export('jsonl'))).join(''));
    const copy = await baton.import(file, POOL);
    expect(replyOf(await copy.turns.request(prompt('Again.')))).toBe('seen');
    expect(await linesOf(copy)).toHaveLength(8);
  });

  it('shows each message once when secrets are redacted', async () => {
    const secret = `sk-ant-api03-${'a1B2'.repeat(20)}`;
    const look = toolOf('look', () => `The key is ${secret}`);
    const { session, request } = await serve(
      createReactAgent({ llm: caller(['look', 1]), tools: [look] }),
      {},
      { redact: true },
    );
    await request(`Mine is ${secret}`);
    await request();
    expect((await linesOf(session)).map((line) => line[0]).join('')).toBe('uatauata');
    expect(JSON.stringify(await collect(session.read()))).not.toContain(secret);
  });

  it('takes the input, the config and the reply from its options', async () => {
    const State = Annotation.Root({ topic: Annotation, joke: Annotation });
    const graph = builderOf(
      { write: ({ topic }, { context }) => ({ joke: `${topic} for ${context.user}` }) },
      State,
    ).compile();
    const ended = vi.fn();
    const { request } = await serve(graph, {
      input: ({ input }) => ({ topic: input.content }),
      config: ({ session }) => ({ context: { user: session.id }, callbacks: [{ handleChainEnd: ended }] }),
      reply: ({ joke }) => ({ type: 'llm_response', content: joke }),
    });
    expect(replyOf(await request('Cats'))).toBe('Cats for s');
    await until(() => ended.mock.calls.length > 0);
    expect(() => turnHandler(graph)).toThrow(/options.input.*no `messages`/);
    expect(() => turnHandler(builderOf({ node: () => ({}) }))).toThrow(/compile\(\)/);
  });
});
