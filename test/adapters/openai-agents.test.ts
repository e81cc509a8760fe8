import { Agent, MemorySession, run, setTracingDisabled, tool, Usage } from '@openai/agents';
import { assistantMessage, functionCall, modelError, modelResponder, ScriptedModel } from '@openai/agents/testing';
import fc from 'fast-check';
import { describe, expect, it, vi } from 'vitest';
import { z } from 'zod';
import { BatonSession, journalled, LeasedSession, recorded } from '../../src/adapters/openai-agents/index.js';
import { collect, deploy, eventsOf } from '../support/deployment.js';
import { until } from '../support/until.js';
import { killAndResume, runExample, seize } from './support.js';

setTracingDisabled(true);

const options = { sessionId: 'chat' };
const user = (content) => ({ type: 'message', role: 'user', content });
const call = (callId, order = 7) => functionCall('refund', { order }, { callId });
const overloaded = () => modelError(new Error('overloaded'));
const costing = (...output) => ({
  output,
  usage: new Usage({ requests: 1, inputTokens: 10, outputTokens: 5, totalTokens: 15 }),
});

function refunds({ wrap = journalled, ...more } = {}) {
  const execute = vi.fn(({ order }) => ({ order, at: new Date(0) }));
  const parameters = z.object({ order: z.number() });
  return { execute, tools: [tool({ name: 'refund', description: '', parameters, execute: wrap(execute), ...more })] };
}

const plain = (part) => part;

/** Takes the lease as a new host would, and runs one turn. Without input it resumes. */
async function turn(baton, { tools, script, input, stream = false, ack }) {
  const lease = await (await baton.open({ id: 'chat' })).acquire();
  const session = new LeasedSession(lease);
  const agent = new Agent({
    name: 'Support',
    model: recorded(new ScriptedModel(script)),
    tools,
  });
  const given = input ?? (await session.resume(agent));
  return session.turn((options) => run(agent, given, { ...options, stream }), { ack }).finally(() => lease.release());
}

describe('the drop-in', () => {
  it("does what the SDK's own session does, whatever is asked of it and by whichever host", async () => {
    const { baton } = await deploy();
    const image = {
      type: 'function_call_result',
      callId: 'a',
      name: 'refund',
      status: 'completed',
      output: { type: 'image', image: { data: new Uint8Array([0, 255]) } },
    };
    const item = fc.constantFrom(
      user('hi'),
      user('long '.repeat(20)),
      call('a'),
      call('b'),
      image,
      assistantMessage('ok', { providerData: { $: [1] } }),
      { type: 'reasoning', content: [] },
    );
    const items = fc.array(item, { maxLength: 3 });
    const transaction = fc.oneof(
      fc.record({ type: fc.constant('append_items'), items }, { noNullPrototype: true }),
      fc.record({ type: fc.constant('replace_suffix'), suffix: fc.oneof(fc.nat(3), items), replacement: items }),
    );
    const step = fc.oneof(
      { weight: 2, arbitrary: fc.tuple(fc.constant('addItems'), items) },
      {
        weight: 3,
        arbitrary: fc.tuple(
          fc.constant('applyHistoryTransaction'),
          fc.record({ operationId: fc.constantFrom('x', 'y', 'z'), transaction }),
        ),
      },
      fc.tuple(fc.constant('getItems'), fc.integer({ min: -1, max: 4 })),
      fc.constantFrom(
        ['popItem'],
        ['clearSession'],
        [
          'applyHistoryMutations',
          { mutations: [{ type: 'replace_function_call', callId: 'a', replacement: call('a', 8) }] },
        ],
      ),
    );
    let count = 0;
    const property = fc.asyncProperty(fc.array(step, { minLength: 8, maxLength: 12 }), async (steps) => {
      const sessionId = `s${count++}`;
      const [expected, ...hosts] = [
        new MemorySession(),
        new BatonSession(baton, { sessionId }),
        new BatonSession(baton, { sessionId }),
      ];
      for (let [method, args] of steps) {
        const { suffix, ...rest } = args?.transaction ?? {};
        if (suffix !== undefined)
          args = {
            ...args,
            transaction: { ...rest, expectedSuffix: Array.isArray(suffix) ? suffix : await expected.getItems(suffix) },
          };
        // A transaction is sent twice, as after a lost reply.
        for (const host of args?.transaction ? hosts : [hosts.reverse()[0]]) {
          expect(await host[method](args).catch(() => 'refused')).toEqual(
            await expected[method](args).catch(() => 'refused'),
          );
        }
        expect(await hosts[1].getItems()).toEqual(await expected.getItems());
      }
    });
    await fc.assert(property, { seed: 7, numRuns: 20 });
  });

  it('gives each item to one of many that pop at once', async () => {
    const { baton } = await deploy();
    const items = ['a', 'b', 'c', 'd'].map(user);
    await new BatonSession(baton, options).addItems(items);
    const popped = await Promise.all(items.map(() => new BatonSession(baton, options).popItem()));
    expect(popped.map(({ content }) => content).sort()).toEqual(['a', 'b', 'c', 'd']);
  });

  it('has a title, counts and readable messages, through a pop and a compaction', async () => {
    const { baton } = await deploy();
    const session = new BatonSession(baton, options);
    const answer = 'The money is on its way, and arrives within three days.';
    const model = new ScriptedModel([
      costing(call('a')),
      costing(assistantMessage(answer)),
      costing(assistantMessage('Bye.')),
    ]);
    const agent = new Agent({ name: 'Support', model, tools: refunds({ wrap: plain }).tools });
    await run(agent, 'Refund it.', { session });
    await run(agent, 'Thanks.', { session });
    const stored = baton.session('chat');
    const roles = async () => (await stored.messages({ format: 'openai' })).messages.map(({ role }) => role).join();
    expect(JSON.stringify(await eventsOf(stored)).split(answer)).toHaveLength(2);
    await session.popItem();
    expect(await roles()).toBe('user,assistant,tool,assistant,user');

    const compacted = [{ type: 'compaction', encrypted_content: 'opaque' }, ...(await session.getItems(4))];
    await session.replaceHistoryWithCompaction(compacted);
    expect(await new BatonSession(baton, options).getItems()).toEqual(compacted);
    expect(await roles()).toBe('assistant,tool,assistant,user');
    expect((await stored.info()).summary).toMatchObject({
      title: 'Refund it.',
      tokenTotal: 45,
      toolCallCount: 1,
      compactionCount: 1,
    });
  });
});

it('does not count a call again that comes back after a clear, as when the SDK compacts', async () => {
  const { baton } = await deploy();
  const session = new BatonSession(baton, options);
  const items = [user('Refund it.'), call('a')];
  await session.addItems(items);
  for (const _ of [1, 2]) await session.clearSession();
  await session.addItems(items);
  expect(await new BatonSession(baton, options).getItems()).toEqual(items);
  expect((await baton.session('chat').info()).summary.toolCallCount).toBe(1);
});

describe('a leased turn', () => {
  const done = () => [assistantMessage('Done.')];

  it('keeps the calls of a run whose answer a guardrail blocks', async () => {
    const { baton } = await deploy();
    const session = new LeasedSession(await (await baton.open({ id: 'chat' })).acquire());
    const outputGuardrails = [{ name: 'g', execute: async () => ({ tripwireTriggered: true, outputInfo: null }) }];
    const model = recorded(new ScriptedModel([[call('a')], done()]));
    const agent = new Agent({ name: 'Support', model, tools: refunds().tools, outputGuardrails });
    await expect(session.turn((options) => run(agent, 'Go.', options))).rejects.toThrow('guardrail');
    expect((await session.getItems()).map(({ type }) => type)).toEqual([
      'message',
      'function_call',
      'function_call_result',
    ]);
  });

  it('is stored whole or not at all when it is larger than a batch', async () => {
    const { baton } = await deploy({ maxBatchBytes: 4_096 });
    const { execute, tools } = refunds();
    execute.mockImplementation(({ order }) => String(order).repeat(2_000));
    const script = [...[1, 2, 3].map((order) => [call(`c${order}`, order)]), [assistantMessage('x'.repeat(5_000))]];
    await expect(turn(baton, { tools, input: 'Go.', script })).rejects.toMatchObject({ code: 'TOO_LARGE' });
    expect(await new BatonSession(baton, options).getItems()).toEqual([]);
    await turn(baton, { tools, input: 'Go.', script: [done()] });
    expect(execute).toHaveBeenCalledTimes(3);
    expect(await new BatonSession(baton, options).getItems()).toHaveLength(8);
    expect((await baton.session('chat').messages()).messages).toHaveLength(8);
  });

  it('closes the question of the run that it drops', async () => {
    const { baton } = await deploy();
    const { tools } = refunds({ needsApproval: true });
    await turn(baton, { tools, input: 'Refund it.', script: [[call('a')]] });
    const session = baton.session('chat');
    const { question } = await session.info();
    await turn(baton, { tools, input: 'Any news?', script: [done()] });
    await until(async () => !(await session.info()).question);
    await expect(session.answer(question.id, 'approve')).rejects.toMatchObject({ reason: 'question_not_open' });
  });

  it('starts no tool after a cancellation, and acknowledges its input', async () => {
    const { baton } = await deploy();
    const { execute, tools } = refunds();
    const session = await baton.open({ id: 'chat' });
    const { lastSeq: ack } = await session.send({ type: 'prompt' });
    const script = [modelResponder(() => session.cancel().then(() => [call('a')]))];
    await expect(turn(baton, { tools, input: 'Go.', script, ack })).rejects.toMatchObject({ code: 'CANCELLED' });
    expect((await collect(session.pendingInput())).map(({ seq }) => seq)).not.toContain(ack);
    await turn(baton, { tools, input: 'Go.', script: [done()] });
    expect(execute).not.toHaveBeenCalled();
  });

  it('gives each of two sub-agents that are asked the same its own responses, also in the next try', async () => {
    const { baton } = await deploy();
    const { execute, tools } = refunds();
    const subAgent = (name, script) =>
      new Agent({ name, instructions: name, tools, model: recorded(new ScriptedModel(script)) }).asTool({
        toolName: name,
      });
    const asks = (name, callId) => [functionCall(name, { input: 'Refund.' }, { callId })];
    const script = [asks('first', 'x'), asks('second', 'y'), asks('first', 'z'), overloaded()];
    const first = [subAgent('first', [[call('a', 1)], done(), [call('a', 1)], done()])];
    await expect(
      turn(baton, { tools: [...first, subAgent('second', [[call('a', 2)], done()])], input: 'Go.', script }),
    ).rejects.toThrow('overloaded');
    const again = [subAgent('first', [done(), done()]), subAgent('second', [done()])];
    await turn(baton, { tools: again, input: 'Go.', script: [done()] });
    expect(execute.mock.calls.map(([{ order }]) => order)).toEqual([1, 2, 1]);
  });
});

describe('across hosts', () => {
  it('finishes the run of a killed host, and of two that resume at once only one goes on', async () => {
    const { session, result, ran } = await killAndResume('./openai-agents-host.mjs', await deploy());
    expect(result).toMatch(/^charge is done\|This call was cut off[^|]*\|thank is done$/);
    expect(ran).toEqual([['charge', 'ship'], ['thank'], []]);
    expect((await session.info()).summary).toMatchObject({ title: 'Buy it.', toolCallCount: 3 });
  });

  it.each([false, true])(
    'stores nothing of a turn that fails, and repeats no tool in the next try (stream: %s)',
    async (stream) => {
      const { baton } = await deploy();
      const { execute, tools } = refunds();
      const session = await baton.open({ id: 'chat' });
      const { lastSeq: ack } = await session.send({ type: 'prompt' });
      const asked = { tools, input: 'Refund it.', stream, ack };
      await expect(turn(baton, { ...asked, script: [costing(call('a')), overloaded()] })).rejects.toThrow('overloaded');
      expect(await new BatonSession(baton, options).getItems()).toEqual([]);
      expect(await collect(session.pendingInput())).toHaveLength(1);

      await turn(baton, { ...asked, script: [costing(assistantMessage('Done.'))] });
      expect(execute).toHaveBeenCalledTimes(1);
      expect(await new BatonSession(baton, options).getItems()).toMatchObject([
        { role: 'user' },
        { callId: 'a' },
        { output: { text: '{"order":7,"at":"1970-01-01T00:00:00.000Z"}' } },
        { role: 'assistant' },
      ]);
      expect(await session.info()).toMatchObject({ pendingInput: false, summary: { tokenTotal: 30 } });
    },
  );

  it('asks about each call, and goes on with the answers on other hosts', async () => {
    const { baton, join } = await deploy();
    const { execute, tools } = refunds({ needsApproval: true });
    const session = baton.session('chat');
    await turn(baton, {
      tools,
      input: 'Refund both orders, please, and tell me when that is done.',
      script: [costing(call('a', 1), call('b', 2))],
    });
    for (const [order, answer] of [
      [1, 'reject'],
      [2, 'approve'],
    ]) {
      const { status, question } = await session.info();
      expect({ status, ...question.data }).toEqual({ status: 'awaiting_hitl', tool: 'refund', input: { order } });
      await session.answer(question.id, answer);
      await turn(await join(), { tools, script: [costing(assistantMessage('One is refunded.'))] });
    }
    expect(execute.mock.calls.map(([{ order }]) => order)).toEqual([2]);
    expect(await session.info()).toMatchObject({ status: 'idle', summary: { tokenTotal: 30, toolCallCount: 2 } });
    expect(await session.messages()).toMatchObject({ repairs: [], messages: { length: 4 } });
    expect(await new LeasedSession(await session.acquire()).resume(new Agent({ name: 'Support' }))).toBeUndefined();
  });

  it('gives an approval policy the parsed input, and resumes an approval inside an agent that is a tool', async () => {
    const { baton } = await deploy();
    const { execute, tools } = refunds({
      parameters: z.object({ order: z.string().trim() }),
      needsApproval: (_, { order }) => order === 'large',
    });
    const inner = (script) => [
      new Agent({ name: 'Billing', model: recorded(new ScriptedModel(script)), tools }).asTool({ toolName: 'billing' }),
    ];
    const script = [[functionCall('billing', { input: 'Refund it.' }, { callId: 'outer' })]];
    await turn(baton, { tools: inner([[call('a', ' large ')]]), input: 'Refund it.', script });
    expect(execute).not.toHaveBeenCalled();

    const session = baton.session('chat');
    await session.answer((await session.info()).question.id, 'approve');
    const done = [[assistantMessage('Done.')]];
    expect((await turn(baton, { tools: inner(done), script: done })).finalOutput).toBe('Done.');
    expect(execute).toHaveBeenCalledTimes(1);
  });

  it.each([
    ['toJSON', { total: { toJSON: () => '7 EUR' } }, { text: '{"total":"7 EUR"}' }],
    ['keys like pointers', { $: ['a'], $bytes: 'b' }, { text: '{"$":["a"],"$bytes":"b"}' }],
    ['a BigInt', 7n, { text: '7' }],
    [
      'bytes',
      { type: 'image', image: { data: Buffer.from('hi'), mediaType: 'image/png' } },
      [{ image: 'data:image/png;base64,aGk=' }],
    ],
  ])('gives the next try an output with %s', async (_, value, output) => {
    const { baton } = await deploy();
    const { execute, tools } = refunds();
    execute.mockReturnValueOnce(value);
    await expect(turn(baton, { tools, input: 'Go.', script: [[call('a')], overloaded()] })).rejects.toThrow(
      'overloaded',
    );
    await turn(baton, { tools, input: 'Go.', script: [[assistantMessage('Done.')]] });
    expect((await new BatonSession(baton, options).getItems())[2]).toMatchObject({ output });
  });

  it('repeats a call that threw only if the model has not acted on its error', async () => {
    const { baton } = await deploy();
    const { execute, tools } = refunds();
    const declined = () => Promise.reject(new Error('declined'));
    execute.mockImplementationOnce(declined).mockImplementationOnce(declined);
    const calls = [];
    for (const script of [[[call('a')], overloaded()], [[call('b')], overloaded()], [overloaded()]]) {
      await expect(turn(baton, { tools, input: 'Go.', script })).rejects.toThrow('overloaded');
      calls.push(execute.mock.calls.length);
    }
    expect(calls).toEqual([1, 3, 3]);
  });

  it('fails the turn, and does not tell the model to try again, when an output cannot be stored', async () => {
    const { baton } = await deploy({ maxBatchBytes: 2_048 });
    const { execute, tools } = refunds();
    execute.mockReturnValueOnce('x'.repeat(4_096));
    const script = [[call('a')], [call('b')], [assistantMessage('Done.')]];
    await expect(turn(baton, { tools, input: 'Go.', script })).rejects.toMatchObject({ code: 'TOO_LARGE' });
    expect(execute).toHaveBeenCalledTimes(1);
  });

  it('refuses a model name, a whole tool, and a run outside a turn', async () => {
    expect(() => recorded('gpt-5')).toThrow('getModel');
    expect(() => journalled(refunds().tools[0])).toThrow('execute');
    const agent = new Agent({ name: 'Support', model: recorded(new ScriptedModel([])) });
    await expect(run(agent, 'Go.')).rejects.toMatchObject({ reason: 'no_turn' });
  });

  it.each([
    ['a recorded model', recorded, plain],
    ['a journalled tool', plain, journalled],
  ])('neither writes nor starts a tool once the session is lost, guarded by %s', async (_, wrapModel, wrap) => {
    const { baton } = await deploy();
    const stored = await baton.open({ id: 'chat' });
    const session = new LeasedSession(await stored.acquire({ onBehalfOf: 'paused' }));
    const { execute, tools } = refunds({ wrap });
    const late = modelResponder(async () => {
      await seize(stored);
      return [call('a')];
    });
    const agent = new Agent({ name: 'Support', model: wrapModel(new ScriptedModel([late])), tools });
    await expect(session.turn((options) => run(agent, 'Refund it.', options))).rejects.toMatchObject({
      code: 'LEASE_LOST',
    });
    expect(execute).not.toHaveBeenCalled();
    expect(await eventsOf(stored)).toEqual([]);
  });

  it('starts neither a recorded call nor an approved one once the session is lost', async () => {
    for (const needsApproval of [false, true]) {
      const { baton } = await deploy();
      const { execute, tools } = refunds({ wrap: plain, needsApproval });
      await turn(baton, { tools, input: 'Go.', script: [[call('a')], overloaded()] }).catch(() => undefined);
      execute.mockClear();
      const stored = baton.session('chat');
      const session = new LeasedSession(await stored.acquire({ onBehalfOf: 'paused' }));
      const agent = new Agent({ name: 'Support', model: recorded(new ScriptedModel([])), tools });
      if (needsApproval) {
        await stored.answer((await stored.info()).question.id, 'approve');
        await seize(stored);
      }
      const late = session.turn(async (options) => {
        if (!needsApproval) await seize(stored);
        return run(agent, (await session.resume(agent)) ?? 'Go.', options);
      });
      await expect(late).rejects.toMatchObject({ code: 'LEASE_LOST' });
      expect(execute).not.toHaveBeenCalled();
    }
  });

  it('runs the example', async () => {
    expect(await runExample('openai-agents')).toBe(
      'host-a: waiting\nMay the agent call refund?\nhost-b: Order 7 is refunded.\n',
    );
  });
});
