import { randomBytes } from 'node:crypto';
import { AIMessage, HumanMessage, RemoveMessage, ToolMessage } from '@langchain/core/messages';
import { tool } from '@langchain/core/tools';
import { entrypoint, MessagesAnnotation, Send, START, StateGraph, task } from '@langchain/langgraph';
import { emptyCheckpoint, INTERRUPT, MemorySaver, uuid6 } from '@langchain/langgraph-checkpoint';
import fc from 'fast-check';
import { describe, expect, it, vi } from 'vitest';
import { BatonSaver, leased } from '../../src/adapters/langgraph/index.js';
import { workOnce } from '../../workers/index.js';
import { collect, deploy, eventsOf } from '../support/deployment.js';
import { until } from '../support/until.js';
import { killAndResume, runExample, seize } from './support.js';

vi.stubEnv('LANGSMITH_TRACING', 'false');
vi.stubEnv('LANGCHAIN_TRACING_V2', 'false');

const config = { configurable: { thread_id: 'chat' } };
const metadata = { source: 'loop', step: 0, parents: {} } as const;
const kilobyte = () => randomBytes(512).toString('hex');
const say = (content) => ({ messages: [{ role: 'user', content }] });
const contents = ({ messages }) => messages.map(({ content }) => content);
const graphOf = (checkpointer, nodes) =>
  new StateGraph(MessagesAnnotation).addSequence(nodes).addEdge(START, Object.keys(nodes)[0]).compile({ checkpointer });
const echo = ({ messages }) => ({ messages: [new AIMessage(`re: ${messages.at(-1).content}`)] });

/** Stores a child of `parent` in which the given channels change. */
async function put(saver, parent, changed, id = uuid6(0)) {
  const before = parent.configurable.checkpoint_id ? (await saver.get(parent)).channel_versions : {};
  const versions = Object.fromEntries(Object.keys(changed).map((name) => [name, saver.getNextVersion(before[name])]));
  const checkpoint = {
    ...emptyCheckpoint(),
    id,
    channel_values: changed,
    channel_versions: { ...before, ...versions },
  };
  return saver.put(parent, checkpoint, metadata, versions);
}

/** A new saver, with a count of the records that it reads. */
function counting(baton) {
  const session = baton.session('chat');
  const read = session.read.bind(session);
  const counted = {
    records: 0,
    saver: new BatonSaver(Object.assign(baton.tenant('default'), { session: () => session })),
  };
  session.read = async function* (options) {
    for await (const record of read(options)) {
      counted.records++;
      yield record;
    }
  };
  return counted;
}

describe('across hosts', () => {
  it('finishes the run of a killed host, and of two that resume at once only one goes on', async () => {
    const { result, ran } = await killAndResume('./langgraph-host.mjs', await deploy());
    expect(result).toEqual(['buy', 'charge', 'ship', 'thank']);
    expect(ran).toEqual([['charge', 'ship'], ['ship', 'thank'], []]);
  });

  it('neither writes nor starts another node once the session is lost', async () => {
    const { baton } = await deploy();
    const session = await baton.open({ id: 'chat' });
    // This kind of lease hears nothing by itself, like that of a host which was paused.
    const lease = await session.acquire({ onBehalfOf: 'paused' });
    const stale = session.lease(lease.token);
    const second = vi.fn(echo);
    const first = async () => {
      await seize(session);
      return { messages: [new AIMessage('late')] };
    };
    const graph = graphOf(new BatonSaver(baton), { first, second });
    await expect(graph.invoke(say('hi'), leased(lease))).rejects.toMatchObject({ code: 'LEASE_LOST' });
    const resumed = graphOf(new BatonSaver(baton), { first: second, second });
    await expect(resumed.invoke(null, leased(stale))).rejects.toMatchObject({ code: 'LEASE_LOST' });
    expect(second).not.toHaveBeenCalled();
    expect(contents((await graph.getState(config)).values)).toEqual(['hi']);
  });

  it.each([
    ['a subgraph', (saver, first, second) => graphOf(saver, { inner: graphOf(undefined, { first, second }) })],
    [
      'a node that is sent',
      (checkpointer, first, second) =>
        new StateGraph(MessagesAnnotation)
          .addNode({ first, second })
          .addEdge(START, 'first')
          .addConditionalEdges('first', (state) => [new Send('second', state), new Send('second', state)])
          .compile({ checkpointer }),
    ],
    [
      'an entrypoint',
      (checkpointer, first, second) =>
        entrypoint({ checkpointer, name: 'f' }, async (s) => {
          await task('first', first)(s);
          return task('second', second)(s);
        }),
    ],
    [
      'a node that calls a tool',
      (saver, first, second) =>
        graphOf(saver, { both: () => first().then(() => tool(second, { name: 'second' }).invoke('')) }),
    ],
  ])('starts nothing in %s once the session is lost', async (_, build) => {
    const { baton } = await deploy();
    const session = await baton.open({ id: 'chat' });
    const lease = await session.acquire({ onBehalfOf: 'paused' });
    const second = vi.fn(echo);
    const graph = build(new BatonSaver(baton), () => seize(session), second);
    await expect(graph.invoke(say('hi'), leased(lease))).rejects.toMatchObject({ code: 'LEASE_LOST' });
    expect(second).not.toHaveBeenCalled();
  });

  it("keeps the run's own callbacks and its stream of messages", async () => {
    const { baton } = await deploy();
    const lease = await (await baton.open({ id: 'chat' })).acquire();
    const [bound, given] = [vi.fn(), vi.fn()];
    const look = async () => ({ messages: [new AIMessage(await tool(() => 'found', { name: 'look' }).invoke(''))] });
    const graph = graphOf(new BatonSaver(baton), { look }).withConfig({ callbacks: [{ handleToolStart: bound }] });
    const options = leased(lease, { callbacks: [{ handleToolStart: given }], streamMode: 'messages' });
    expect(await collect(await graph.stream(say('hi'), options))).toMatchObject([[{ content: 'found' }, {}]]);
    await until(() => bound.mock.calls.length === 1 && given.mock.calls.length === 1);
  });

  it('without a lease, refuses the run that was overtaken and still allows time travel', async () => {
    const { baton, join } = await deploy();
    const other = graphOf(new BatonSaver(await join()), { echo });
    let goOn;
    const overtaken = async (state) => {
      if (state.messages.at(-1).content === 'slow')
        await new Promise((resolve) => {
          goOn = resolve;
        });
      return echo(state);
    };
    const graph = graphOf(new BatonSaver(baton), { echo: overtaken });
    await graph.invoke(say('one'), config);
    const past = (await graph.getState(config)).config;
    const slow = graph.invoke(say('slow'), { ...config, durability: 'sync' });
    await until(() => goOn);
    await other.invoke(say('fast'), config);
    goOn();
    await expect(slow).rejects.toMatchObject({ code: 'SEQ_CONFLICT', reason: 'overtaken' });
    expect(contents((await graph.getState(config)).values)).toEqual(['one', 're: one', 'slow', 'fast', 're: fast']);
    expect(contents(await graph.invoke(say('again'), past))).toEqual(['one', 're: one', 'again', 're: again']);
  });

  it('refuses a run without the lease, and a lease on another thread', async () => {
    const { baton } = await deploy();
    const lease = await (await baton.open({ id: 'chat' })).acquire();
    const graph = graphOf(new BatonSaver(baton), { echo });
    await expect(graph.invoke(say('hi'), config)).rejects.toMatchObject({ code: 'LEASE_HELD' });
    const elsewhere = leased(lease, { configurable: { thread_id: 'other' } });
    await expect(graph.invoke(say('hi'), elsewhere)).rejects.toMatchObject({ code: 'INVALID_INPUT' });
  });

  it('forgets a thread that another host has deleted and begun again', async () => {
    const { baton } = await deploy();
    const [mine, theirs] = [new BatonSaver(baton), new BatonSaver(baton)];
    await put(mine, config, { text: kilobyte() });
    await mine.get(config);
    await theirs.deleteThread('chat');
    const text = kilobyte();
    await put(theirs, config, { text });
    expect((await mine.get(config)).channel_values).toEqual({ text });
  });

  it('runs the example', async () => {
    expect(await runExample('langgraph')).toBe('host-a: Refund order 7?\nhost-b: Order 7 is refunded.\n');
  });
});

describe('storage', () => {
  it.each([
    ['grows', () => []],
    [
      'is trimmed',
      (messages) => (messages.length > 20 ? messages.slice(1, 3).map(({ id }) => new RemoveMessage({ id })) : []),
    ],
  ])('takes the same for each turn of a conversation that %s, whichever host has it', async (_, trim) => {
    const { baton } = await deploy();
    const said = [];
    const speak = () => said[said.push(kilobyte()) - 1];
    const reply = ({ messages }) => ({ messages: [...trim(messages), new AIMessage(speak())] });
    const sizes = [];
    let graph;
    let state;
    for (let turn = 1; turn <= 45; turn++) {
      if (turn % 4 === 1) graph = graphOf(new BatonSaver(baton), { reply });
      state = await graph.invoke(turn % 2 ? say(speak()) : { messages: [new HumanMessage(speak())] }, config);
      if (turn % 15 === 0) sizes.push(JSON.stringify(await eventsOf(baton.session('chat'))));
    }
    const [a, b, c] = sizes.map(({ length }) => length);
    expect(c - b).toBeLessThan(1.05 * (b - a));
    expect(said.map((text) => sizes[2].split(text).length - 1)).toEqual(said.map(() => 1));
    expect((await graphOf(new BatonSaver(baton), { reply }).getState(config)).values).toEqual(state);
  });

  it('loads the latest checkpoint, and a new subgraph, without reading the history', async () => {
    const { baton } = await deploy();
    const saver = new BatonSaver(baton);
    const values = { brief: kilobyte(), count: 0 };
    let at = await put(saver, config, values);
    while (++values.count < 400) at = await put(saver, at, { count: values.count });
    const cold = counting(baton);
    expect((await cold.saver.get(config)).channel_values).toEqual({ ...values, count: 399 });
    expect(await cold.saver.get({ configurable: { thread_id: 'chat', checkpoint_ns: 'tools:1' } })).toBeUndefined();
    expect(cold.records).toBeLessThan(40);
  });

  it('gives the unchanged channels too, from a cold session and from a fork of it', async () => {
    const { baton } = await deploy();
    const saver = new BatonSaver(baton);
    const a = kilobyte();
    const first = await put(saver, config, { a, b: 1 });
    const lease = await baton.session('chat').acquire();
    await lease.append(Array.from({ length: 100 }, (_, n) => ({ type: 'note', n })));
    await lease.release();
    const second = await put(saver, first, { b: 2 });
    await baton.project().configure({ retention: { coldAfterMs: 0 } });
    await until(async () => (await workOnce(baton)) && (await baton.session('chat').info()).cold);
    expect((await new BatonSaver(baton).get(second)).channel_values).toEqual({ a, b: 2 });
    await baton.session('chat').fork({ id: 'copy' });
    expect((await saver.get({ configurable: { thread_id: 'copy' } })).channel_values).toEqual({ a, b: 2 });
  });

  it('takes the greatest id for the latest, and finds writes that came ahead of their checkpoint', async () => {
    const { baton } = await deploy();
    const saver = new BatonSaver(baton);
    const last = { configurable: { ...config.configurable, checkpoint_id: 'z' } };
    await saver.putWrites(
      last,
      [
        ['x', 'kept'],
        [INTERRUPT, 'old'],
      ],
      'task',
    );
    for (let count = 0; count < 40; count++) await put(saver, config, { count }, `a${count}`);
    await put(saver, config, { count: 'last' }, 'z');
    await saver.putWrites(
      last,
      [
        ['x', 'repeat'],
        [INTERRUPT, 'new'],
      ],
      'task',
    );
    await put(saver, config, { count: 'late' }, 'b');
    expect(await new BatonSaver(baton).getTuple(config)).toMatchObject({
      checkpoint: { channel_values: { count: 'last' } },
      pendingWrites: [
        ['task', INTERRUPT, 'new'],
        ['task', 'x', 'kept'],
      ],
    });
  });

  it('gives back any values, through any edits of a list and any forks', async () => {
    const { baton } = await deploy();
    const { serde } = new MemorySaver();
    const element = fc.oneof(
      fc.nat(3),
      fc.jsonValue({ maxDepth: 2 }),
      fc.constantFrom({ $: 1 }, { $type: 'x', $$: [] }, 'é\0\ud800'.repeat(60), new Set([1]), undefined),
      fc.record(
        {
          role: fc.constantFrom('user', 'assistant', 'tool'),
          content: fc.constantFrom('yes', 'no'.repeat(30)),
          id: fc.constantFrom('a', 'b'),
        },
        { requiredKeys: ['role', 'content'] },
      ),
    );
    const edit = fc.record({
      parent: fc.nat(1),
      at: fc.nat(20),
      remove: fc.nat(3),
      add: fc.array(element, { maxLength: 9, size: 'max' }),
      bytes: fc.uint8Array(),
    });
    let threads = 0;
    const property = fc.asyncProperty(fc.array(edit, { minLength: 8, maxLength: 14 }), async (edits) => {
      const saver = new BatonSaver(baton);
      const stored = [{ at: { configurable: { thread_id: `t${threads++}` } }, values: { messages: [] } }];
      for (const { parent, at, remove, add, bytes } of edits) {
        const from = stored.at(-1 - parent) ?? stored[0];
        const values = { messages: from.values.messages.toSpliced(at, remove, ...add), bytes };
        stored.push({ at: await put(saver, from.at, values), values });
      }
      const reader = new BatonSaver(baton);
      for (const { at, values } of stored.slice(1).reverse()) {
        expect((await reader.get(at)).channel_values).toEqual(
          await serde.loadsTyped(...(await serde.dumpsTyped(values))),
        );
      }
    });
    await fc.assert(property, { seed: 7, numRuns: 25 });
  });

  it('has a title, counts and readable messages, also from a subgraph', async () => {
    const { baton } = await deploy();
    const usage_metadata = { input_tokens: 10, output_tokens: 5, total_tokens: 15 };
    const call = { id: 'call-1', name: 'lookup', args: { order: 7 } };
    const agent = graphOf(undefined, {
      plan: () => ({ messages: [new AIMessage({ content: '', tool_calls: [call], usage_metadata })] }),
      tool: () => ({ messages: [new ToolMessage({ content: 'shipped', tool_call_id: 'call-1' })] }),
      answer: () => ({ messages: [new AIMessage({ content: 'On its way.', usage_metadata })] }),
    });
    const session = await baton.open({ id: 'chat' });
    const lease = await session.acquire();
    await graphOf(new BatonSaver(baton), { agent }).invoke(say('Where is it?'), leased(lease));
    await graphOf(new BatonSaver(baton), { echo }).invoke(say('Where is it?'), leased(lease));

    expect((await session.info()).summary).toMatchObject({
      title: 'Where is it?',
      tokenTotal: 30,
      toolBreakdown: { lookup: 1 },
    });
    expect((await session.messages()).messages).toMatchObject([
      { role: 'user', content: 'Where is it?' },
      { role: 'assistant', content: [{ type: 'tool_use', name: 'lookup', input: { order: 7 } }] },
      { role: 'user', content: [{ type: 'tool_result', content: 'shipped' }] },
      { role: 'assistant', content: 'On its way.' },
      { role: 'user', content: 'Where is it?' },
      { role: 'assistant', content: 're: Where is it?' },
    ]);
    expect(await collect(session.search('its way'))).toHaveLength(1);
    expect((await collect(session.export('markdown'))).join('')).not.toContain('langgraph.');
  });
});
