import { spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { createSdkMcpServer, query, tool } from '@anthropic-ai/claude-agent-sdk';
import { describe, expect, it } from 'vitest';
import { z } from 'zod';
import { mockMessagesApi, offline } from '../../examples/claude-agent-sdk/offline.mjs';
import { leased, turnHandler } from '../../src/adapters/claude-agent-sdk/index.js';
import { collect, deploy } from '../support/deployment.js';
import { scratchFolder, slowTests, startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';
import { hold } from './contract/script.js';
import { startHost } from './support.js';

const WAIT = { timeoutMs: 60_000 };
const slow = (name, run) => it.skipIf(!slowTests)(name, run, 120_000);

const say = (text) => ({ type: 'text', text });
const use = (name, input) => ({ type: 'tool_use', id: `toolu_${randomUUID()}`, name, input });
const bash = (command) => use('Bash', { command });
const pay = (amount) => use('mcp__shop__pay', { amount });
const agent = (background) =>
  use('Agent', { subagent_type: 'clerk', description: 'Work', prompt: 'As clerk.', run_in_background: background });
const AGENTS = { tools: ['Agent', 'Bash'], agents: { clerk: { description: 'A clerk.', prompt: 'You are a clerk.' } } };

const blocksOf = ({ messages }) => messages.flatMap(({ content }) => content);
const resultsOf = (request) =>
  blocksOf(request).flatMap(({ type, content }) => (type === 'tool_result' ? JSON.stringify(content) : []));
const sumUp = (request) => say(resultsOf(request).join(' '));
/** A model that gives these replies, one for each of its responses that made calls, and then says what the tools gave. */
const inOrder =
  (...replies) =>
  (request) => {
    const made = request.messages.filter(({ content }) => content.some?.(({ type }) => type === 'tool_use')).length;
    return (replies[made] ?? sumUp)(request);
  };
const withClerk = (main, clerk) => (request) =>
  (JSON.stringify(request.system).includes('You are a clerk.') ? clerk : main)(request);

const replyOf = ({ status, reply, error }) =>
  status === 'completed' ? reply.at(-1)?.content[0].text : `${status}: ${error?.message}`;
const callsOf = async (session) => (await collect(session.audit())).filter(({ kind }) => kind === 'tool_call');

async function setUp(respond, connectOptions = {}) {
  const { baton, env } = await deploy(connectOptions);
  const [folder, requests, paid] = [scratchFolder(), [], []];
  const url = await mockMessagesApi((request) => {
    requests.push(request);
    return respond(request);
  });
  const shop = (run = (amount) => `paid ${amount}`) => ({
    shop: createSdkMcpServer({
      name: 'shop',
      tools: [
        tool('pay', 'Pays.', { amount: z.number() }, async ({ amount }) => {
          paid.push(amount);
          return { content: [say(await run(amount))] };
        }),
      ],
    }),
  });
  const base = { ...offline(url, folder), model: 'claude-sonnet-4-5', permissionMode: 'default' };
  const session = await baton.create({ pool: 'p' });
  const send = async (content, to = session) => (await to.send({ type: 'user_input', content })).lastSeq;
  return {
    ...{ baton, session, folder, requests, paid, base, shop, send },
    serve: (more?, options?) =>
      baton.agent({ pool: 'p', retry: { initialMs: 10, attempts: 3 } }, turnHandler({ ...base, ...more }, options)),
    ask: async (content) => replyOf(await session.turns.wait(await send(content), WAIT)),
    /** The open questions, once the turn waits. */
    async questions(turn) {
      expect(await session.turns.wait(turn, { ...WAIT, untilWaiting: true })).toMatchObject({ status: 'waiting' });
      return (await session.info()).questions;
    },
    ledger: () =>
      existsSync(join(folder, 'ledger')) ? readFileSync(join(folder, 'ledger'), 'utf8').trim().split('\n') : [],
    /** A host in a process of its own, to be killed. */
    doomed: (more) =>
      startHost('./claude-agent-sdk-turn-host.mjs', {
        ...env,
        OPTIONS: JSON.stringify({ ...base, ...more }),
        TMPDIR: folder,
      }),
  };
}

slow("runs the guide's host and client as they are written", async () => {
  const guide = readFileSync(new URL('../../docs/adapters/claude-agent-sdk.md', import.meta.url), 'utf8');
  const [folder, { url }] = [scratchFolder(), await startStandalone()];
  mkdirSync(join(folder, 'node_modules'));
  for (const [name, path] of Object.entries({
    'agent-baton': '',
    '@anthropic-ai': 'node_modules/@anthropic-ai',
    zod: 'node_modules/zod',
  }))
    symlinkSync(fileURLToPath(new URL(`../../${path}`, import.meta.url)), join(folder, 'node_modules', name));
  const { env } = offline(await mockMessagesApi(inOrder(() => use('mcp__shop__refund', { order: 7 }))), folder);
  const [, client] = [...guide.matchAll(/```js\n\/\/ (\w+\.mjs)\n(.*?)```/gs)].map(([, name, code]) => {
    const archive = JSON.stringify(join(folder, 'archive'));
    writeFileSync(join(folder, name), code.replace('redis://127.0.0.1:6379', url).replace("'./archive'", archive));
    return startHost(pathToFileURL(join(folder, name)).href, env);
  });
  await client.exited;
  expect(client.output()).toContain('Refunded order 7.');
});

describe('options', () => {
  it('refuses those that would remove the fence or take the session elsewhere, with a lease too', async () => {
    const { baton } = await deploy();
    const lease = await (await baton.create()).acquire();
    const bare = { env: { CLAUDE_CODE_SIMPLE: '1' } };
    const refused = [
      { extraArgs: { bare: null } },
      { executableArgs: ['--bare'] },
      bare,
      { settings: bare },
      { persistSession: false },
      { extraArgs: { resume: randomUUID() } },
      { continue: true },
    ];
    for (const options of refused) {
      expect(() => turnHandler(options)).toThrow(expect.objectContaining({ code: 'INVALID_INPUT' }));
      await expect(leased(lease, options)).rejects.toMatchObject({ code: 'INVALID_INPUT' });
    }
    expect(() => turnHandler({}, { repeatableTool: [] })).toThrow('repeatableTool');

    const cwd = scratchFolder();
    mkdirSync(join(cwd, '.claude'));
    writeFileSync(join(cwd, '.claude/settings.json'), JSON.stringify(bare));
    for (const options of [{ settingSources: ['project'] }, { settingSources: [], settings: '.claude/settings.json' }])
      await expect(leased(lease, { cwd, ...options })).rejects.toThrow('bare mode');
    await leased(lease, { cwd, settingSources: [], env: { CLAUDE_CODE_SIMPLE: '0' } });
  });

  slow('refuses a bare mode that only Claude Code knows of, before the model is called', async () => {
    const { folder, serve, ask, requests } = await setUp(() => say('Hi.'));
    writeFileSync(join(folder, 'settings.json'), JSON.stringify({ env: { CLAUDE_CODE_SIMPLE: '1' } }));
    serve({ settingSources: ['user'] });
    expect(await ask('Hello.')).toMatch(/^failed: .*bare mode/);
    expect(requests).toEqual([]);
  });

  slow('fails the turn of input without a prompt, unless a function makes one', async () => {
    const { session, serve } = await setUp(({ messages }) => say(messages.at(-1).content.at(-1).text));
    const first = serve();
    const request = () => session.turns.request({ type: 'reminder', about: 'tea' }, WAIT);
    expect(await request()).toMatchObject({ status: 'failed', error: { code: 'INVALID_INPUT' } });
    await first.close();
    serve({}, { prompt: ({ input }) => `Remind me of ${input.about}.` });
    expect(replyOf(await request())).toBe('Remind me of tea.');
    expect((await session.info()).summary.title).toBe('Remind me of tea.');
  });
});

describe('/clear', () => {
  const PROMPTS = ['My parrot is called Biscuit.', '/clear', 'New topic: bicycles.', 'More.'];
  async function expectCleared(session, requests) {
    const { sessionStore } = await leased(await session.acquire({ waitMs: 30_000 }), { settingSources: [] });
    for (const seen of [requests.at(-1).messages, (await session.messages()).messages, await sessionStore.load({})]) {
      expect(JSON.stringify(seen)).toContain('bicycles');
      expect(JSON.stringify(seen)).not.toContain('Biscuit');
    }
  }

  it('ends the conversation of a turn for good', async () => {
    const { session, serve, ask, requests } = await setUp(() => say('Fine.'));
    serve();
    const replies = [];
    for (const prompt of PROMPTS.slice(0, 3)) replies.push(await ask(prompt));
    expect(replies).toEqual(['Fine.', undefined, 'Fine.']);
    await expectCleared(session, requests);
  });

  slow('does so under a lease too', async () => {
    const { session, base, requests } = await setUp(() => say('Fine.'));
    for (const prompt of PROMPTS) {
      const lease = await session.acquire();
      await collect(query({ prompt, options: await leased(lease, base) }));
      await lease.release();
    }
    await expectCleared(session, requests);
  });
});

describe('permission prompts', () => {
  slow(
    'runs the calls of a response in their order, around those that wait, with built-in and external tools',
    async () => {
      const { session, folder, serve, send, questions, ledger, requests } = await setUp(
        inOrder(() => [
          use('Write', { file_path: join(folder, 'ledger'), content: 'write\n' }),
          bash('echo first >> ledger'),
          use('Read', { file_path: join(folder, 'ledger') }),
          use('mcp__books__note', { text: 'note' }),
          bash('echo denied >> ledger'),
        ]),
      );
      const books = {
        command: process.execPath,
        args: [fileURLToPath(new URL('claude-agent-sdk-server.mjs', import.meta.url)), join(folder, 'ledger')],
      };
      serve({ tools: ['Bash', 'Read', 'Write'], allowedTools: ['Write'], mcpServers: { books } });
      const turn = await send('Keep the books.');
      const open = await questions(turn);
      expect(open.map(({ data }) => data.input.command ?? data.input.text)).toEqual([
        'echo first >> ledger',
        'note',
        'echo denied >> ledger',
      ]);
      expect(ledger()).toEqual(['write']);
      await session.answer(open[2].id, 'deny');
      await session.answer(open[1].id, 'approve');
      await session.answer(open[0].id, { choice: 'approve', input: { command: 'echo edited >> ledger' } });

      expect(await session.turns.wait(turn, WAIT)).toMatchObject({ status: 'completed' });
      expect(ledger()).toEqual(['write', 'edited', 'note']);
      expect(requests).toHaveLength(2);
      expect(resultsOf(requests[1])).toMatchObject(
        [/./, /./, /edited/, /noted/, /denied it/].map((each) => expect.stringMatching(each)),
      );
      expect(await callsOf(session)).toMatchObject([
        { name: 'Write', input: { content: 'write\n' } },
        { input: { command: 'echo edited >> ledger' } },
        { name: 'Read' },
        { name: 'mcp__books__note' },
        { state: 'denied' },
      ]);
      expect((await session.info()).summary.toolCallCount).toBe(5);
      expect((await session.messages()).repairs).toEqual([]);
    },
  );

  slow("leaves a call to the user's callback and hooks first, and records what they made of it", async () => {
    const { session, serve, send, questions, shop, paid } = await setUp(
      inOrder(() => [pay(1), pay(2), pay(3), pay(4), pay(5)]),
    );
    const decisions = {
      1: { behavior: 'allow', updatedInput: { amount: 10 } },
      2: { behavior: 'deny', message: 'No.' },
    };
    const outputs = {
      3: { permissionDecision: 'allow', updatedInput: { amount: 30 } },
      4: { permissionDecision: 'defer' },
    };
    const prompts = [];
    serve(
      {
        mcpServers: shop(),
        canUseTool: async (_, { amount }) => decisions[amount] ?? null,
        hooks: {
          PreToolUse: [
            {
              hooks: [
                async ({ tool_input }) => ({
                  hookSpecificOutput: { hookEventName: 'PreToolUse', ...outputs[tool_input.amount] },
                }),
              ],
            },
          ],
          UserPromptSubmit: [{ hooks: [async ({ prompt }) => prompts.push(prompt) && {}] }],
        },
      },
      { approvalTimeoutMs: 2_000 },
    );
    const turn = await send('Pay.');
    const open = await questions(turn);
    await session.answer(open[0].id, 'approve');
    expect(open.map(({ data }) => data.input.amount)).toEqual([4, 5]);
    expect(replyOf(await session.turns.wait(turn, WAIT))).toMatch(/paid 10.*No\..*paid 30.*paid 4.*nobody approved/);
    expect([paid, prompts]).toEqual([[10, 30, 4], ['Pay.']]);
    expect((await callsOf(session)).map(({ input, state }) => [input.amount, state])).toEqual([
      [10, undefined],
      [2, 'denied'],
      [30, undefined],
      [4, undefined],
      [5, 'denied'],
    ]);
  });

  slow('tells the model when the tool of an approved call is gone', async () => {
    const { session, serve, send, questions, shop } = await setUp(inOrder(() => pay(1)));
    const first = serve({ mcpServers: shop() });
    const turn = await send('Pay.');
    const [{ id }] = await questions(turn);
    await first.close();
    await session.answer(id, 'approve');
    serve();
    expect(replyOf(await session.turns.wait(turn, WAIT))).toContain('no longer available');
  });

  slow('does not run the input that a person replaced with an empty one', async () => {
    const { session, serve, send, questions, shop, paid } = await setUp(inOrder(() => pay(9000)));
    serve({ mcpServers: shop() });
    const turn = await send('Pay.');
    await session.answer((await questions(turn))[0].id, { choice: 'approve', input: {} });
    expect(replyOf(await session.turns.wait(turn, WAIT))).toContain('was not run');
    expect(paid).toEqual([]);
  });

  slow('counts maxTurns across waits', async () => {
    const { session, serve, send, questions, shop, paid } = await setUp(() => pay(1));
    serve({ mcpServers: shop(), maxTurns: 2 });
    const turn = await send('Pay.');
    for (let round = 0; round < 2; round++) await session.answer((await questions(turn))[0].id, 'approve');
    expect(await session.turns.wait(turn, WAIT)).toMatchObject({
      status: 'failed',
      error: { code: 'error_max_turns' },
    });
    expect(paid).toEqual([1, 1]);
  });

  slow("asks about a sub-agent's call, and repeats none of those that it made before", async () => {
    const clerk = inOrder(
      () => bash('echo once >> ledger'),
      () => pay(7),
    );
    const { session, serve, send, questions, shop, paid, ledger } = await setUp(
      withClerk(
        inOrder(() => agent(false)),
        clerk,
      ),
    );
    serve({ ...AGENTS, allowedTools: ['Bash'], mcpServers: shop() });
    const turn = await send('Delegate.');
    const [{ id, data }] = await questions(turn);
    expect(data.input).toEqual({ amount: 7 });
    await session.answer(id, 'approve');
    expect(replyOf(await session.turns.wait(turn, WAIT))).toMatch(/already made.*paid 7/);
    expect([ledger(), paid]).toEqual([['once'], [7]]);
  });

  slow('waits for a sub-agent in the background, which is told that it cannot wait for a person', async () => {
    const main = (request) => {
      const told = /needs approval/.test(JSON.stringify(request.messages));
      return told ? say('It could not.') : inOrder(() => agent(true))(request);
    };
    const { serve, ask, shop, paid } = await setUp(
      withClerk(
        main,
        inOrder(() => pay(7)),
      ),
    );
    serve({ ...AGENTS, mcpServers: shop() });
    expect(await ask('Delegate.')).toBe('It could not.');
    expect(paid).toEqual([]);
  });
});

describe('faults', () => {
  slow('after a kill, repeats no built-in tool, and starts none of a response that was cut off', async () => {
    const halfway = hold();
    let times = 0;
    async function* cutOff() {
      yield say('Half of it.');
      yield bash('echo two >> ledger');
      // The SDK hands an entry over once it is in its own file, so it has by the time the next delta is stored.
      const files = () => readdirSync(folder, { recursive: true }).filter((name) => name.endsWith('.jsonl'));
      await until(() => files().some((name) => readFileSync(join(folder, name), 'utf8').includes('echo two')), WAIT);
      yield say('And then');
      await halfway.enter();
    }
    const { session, folder, serve, send, doomed, ledger } = await setUp(
      inOrder(
        () => bash('echo one >> ledger'),
        () => (times++ === 0 ? { content: cutOff() } : bash('echo two >> ledger')),
      ),
    );
    const options = { tools: ['Bash'], allowedTools: ['Bash'] };
    const host = doomed(options);
    const turn = await send('Count.');
    for await (const { delta } of session.turns.stream(turn)) if (delta === 'And then') break;
    expect(ledger()).toEqual(['one']);
    await host.stop();
    halfway.open();
    serve(options);
    expect(await session.turns.wait(turn, WAIT)).toMatchObject({ status: 'completed' });
    expect(ledger()).toEqual(['one', 'two']);
    expect(JSON.stringify((await session.messages()).messages)).not.toContain('Half');
    expect((await session.info()).summary.toolCallCount).toBe(2);
  });

  slow("after a kill, repeats none of a sub-agent's calls", async () => {
    const thinking = hold();
    let times = 0;
    const clerk = inOrder(
      () => bash('echo once >> ledger'),
      (request) => (times++ === 0 ? thinking.enter() : sumUp(request)),
    );
    const { session, serve, send, doomed, ledger } = await setUp(
      withClerk(
        inOrder(() => agent(false)),
        clerk,
      ),
    );
    const options = { ...AGENTS, allowedTools: ['Bash'] };
    const host = doomed(options);
    const turn = await send('Delegate.');
    await thinking.entered();
    await host.stop();
    thinking.open();
    serve(options);
    expect(replyOf(await session.turns.wait(turn, WAIT))).toContain('already made');
    expect(ledger()).toEqual(['once']);
  });

  slow(
    'after a kill, tells the model of its sub-agent in the background, and does not end the turn without it',
    async () => {
      const thinking = hold(say('Too late.'));
      const main = inOrder(
        () => agent(true),
        ({ messages }) =>
          say(JSON.stringify(messages).includes('task-notification') ? 'It was stopped.' : 'It is at work.'),
      );
      const { session, serve, send, doomed } = await setUp(withClerk(main, thinking.enter));
      const host = doomed(AGENTS);
      const turn = await send('Delegate.');
      await until(async () => JSON.stringify((await session.messages()).messages).includes('It is at work.'), WAIT);
      await host.stop();
      thinking.open();
      serve(AGENTS);
      expect(replyOf(await session.turns.wait(turn, WAIT))).toBe('It was stopped.');
    },
  );

  slow('after a kill, gives the prompt once, and runs a repeatable tool that was cut off', async () => {
    const thinking = hold(say('Too late.'));
    let times = 0;
    const command = 'echo run >> ledger; [ $(wc -l < ledger) = 2 ] || sleep 5';
    const { session, serve, send, doomed, ledger, requests } = await setUp(
      inOrder(() => (times++ === 0 ? thinking.enter() : bash(command))),
    );
    const options = { tools: ['Bash'], allowedTools: ['Bash'] };
    const first = doomed(options);
    const turn = await send('Only once.');
    await thinking.entered();
    await first.stop();
    thinking.open();
    const second = doomed(options);
    await until(() => ledger().length === 1, WAIT);
    await second.stop();
    serve(options, { repeatableTools: ['Bash'] });
    expect(replyOf(await session.turns.wait(turn, WAIT))).not.toContain('may have');
    expect(ledger()).toEqual(['run', 'run']);
    for (const { messages } of [requests.at(-1), await session.messages()])
      expect(JSON.stringify(messages).split('Only once.')).toHaveLength(2);
  });

  slow('tells readers when a stream breaks and the SDK asks again', async () => {
    const shown = new Map();
    const text = () => [...shown.values()].join('');
    async function* broken() {
      yield 'Half';
      await until(() => text().includes('Half'), WAIT);
      throw new Error('The connection is lost.');
    }
    const replies = [{ type: 'text', chunks: broken() }, say('The whole.')];
    const { session, serve, send } = await setUp(() => replies.shift());
    serve();
    for await (const { type, key, delta } of session.turns.stream(await send('Tell.'))) {
      if (type === 'delta') shown.set(key, (shown.get(key) ?? '') + delta);
      if (type === 'abandoned') shown.delete(key);
    }
    expect(text()).toBe('The whole.');
  });

  slow('a stop ends a running command, and the model is not called again', async () => {
    const { session, serve, send, ledger, requests } = await setUp(inOrder(() => bash('echo $$ >> ledger; sleep 100')));
    serve({ tools: ['Bash'], allowedTools: ['Bash'] });
    await send('Sleep.');
    await until(() => Number(ledger()[0]), WAIT);
    await session.turns.stop();
    await until(() => spawnSync('ps', ['-p', ledger()[0]]).status === 1, WAIT);
    await until(async () => !(await session.info()).holder, WAIT);
    expect(await callsOf(session)).toMatchObject([{ state: 'interrupted' }]);
    expect(requests).toHaveLength(1);
  });

  slow('a drain lets the running tool finish, and another host goes on from its result', async () => {
    const paying = hold('paid');
    const { session, serve, send, shop, paid, requests } = await setUp(inOrder(() => [pay(1), pay(2)]));
    const options = { allowedTools: ['mcp__shop'] };
    const first = serve({ ...options, mcpServers: shop(paying.enter) });
    const turn = await send('Pay.');
    await paying.entered();
    const drained = first.close();
    paying.open();
    await drained;
    expect(paid).toEqual([1]);
    serve({ ...options, mcpServers: shop() });
    expect(replyOf(await session.turns.wait(turn, WAIT))).toMatch(/"paid".*paid 2/);
    expect([paid, requests.length]).toEqual([[1, 2], 2]);
  });

  slow(
    'tries a passing error again without repeating a tool, and retries a failed turn from where it was',
    async () => {
      const errors = [529, 402];
      const failing = (request) => {
        if (errors.length > 0) throw { status: errors.shift(), message: 'Not now.' };
        return sumUp(request);
      };
      const { session, base, serve, send, shop, paid } = await setUp(inOrder(() => pay(1), failing));
      serve({ env: { ...base.env, CLAUDE_CODE_MAX_RETRIES: '0' }, allowedTools: ['mcp__shop'], mcpServers: shop() });
      const turn = await send('Pay.');
      expect(await session.turns.wait(turn, WAIT)).toMatchObject({ status: 'failed', error: { status: 402 } });
      const retried = await session.turns.retry(turn);
      expect(replyOf(await session.turns.wait(retried.turn, WAIT))).toContain('paid 1');
      expect(paid).toEqual([1]);
      expect(JSON.stringify((await session.messages()).messages)).not.toContain('Not now.');
    },
  );
});

describe('results', () => {
  slow('serves turns at once from one in-process server, each with its own results', async () => {
    const amountIn = (request) => Number(/Pay (\d)/.exec(JSON.stringify(request.messages))[1]);
    const { baton, session, serve, send, shop, paid } = await setUp(inOrder((request) => pay(amountIn(request))));
    const run = (amount) => until(() => paid.length === 2, WAIT).then(() => `paid ${amount}`);
    serve({ allowedTools: ['mcp__shop'], mcpServers: shop(run) });
    const replies = [session, await baton.create({ pool: 'p' })].map(async (each, at) =>
      replyOf(await each.turns.wait(await send(`Pay ${at}`, each), WAIT)),
    );
    expect(await Promise.all(replies)).toEqual(['paid 0', 'paid 1'].map((each) => expect.stringContaining(each)));
  });

  slow('keeps a turn whose result is too large for a batch', async () => {
    const model = inOrder(
      () => pay(1),
      (request) => say(resultsOf(request)[0].slice(0, 100)),
    );
    const { serve, ask, shop } = await setUp(model, { maxBatchBytes: 20_000 });
    serve({ allowedTools: ['mcp__shop'], mcpServers: shop(() => 'x'.repeat(30_000)) });
    expect(await ask('Pay.')).toContain('xxx');
    expect(await ask('Again.')).toContain('too large to keep');
  });

  slow(
    'replies with structured output and with what a command says, and goes on after a compaction or in a fork',
    async () => {
      const respond = (request) => {
        const last = JSON.stringify(request.messages.at(-1));
        return last.includes('As JSON.')
          ? use('StructuredOutput', { total: 3 })
          : say('<summary>It was three.</summary>');
      };
      const { baton, session, base, requests } = await setUp(respond);
      const outputFormat = {
        type: 'json_schema',
        schema: { type: 'object', properties: { total: { type: 'number' } } },
      };
      baton.agent(
        { pool: 'p' },
        turnHandler(({ input }) => (input.content === 'As JSON.' ? { ...base, outputFormat } : base)),
      );
      const ask = async (text, to = session) =>
        (await to.turns.request({ type: 'user_input', content: text }, { ...WAIT, pool: 'p' })).reply;
      expect(await ask('As JSON.')).toMatchObject([{ structuredOutput: { total: 3 } }]);
      expect(await ask('/context')).toMatchObject([{ text: expect.stringContaining('Context') }]);
      await ask('In a fork.', await session.fork());
      expect(JSON.stringify(requests.at(-1).messages)).toMatch(/As JSON\..*In a fork\./);
      await ask('/compact');
      await ask('And now?');
      for (const { messages } of [requests.at(-1), await session.messages()])
        expect(JSON.stringify(messages)).toMatch(/It was three.*And now\?/);
    },
  );
});
