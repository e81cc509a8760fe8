import { randomUUID } from 'node:crypto';
import { runSessionStoreConformance } from '@anthropic-ai/claude-agent-sdk/testing';
import { describe, expect, it, test } from 'vitest';
import { mockMessagesApi } from '../../examples/claude-agent-sdk/offline.mjs';
import { BatonSessionStore, leased } from '../../src/adapters/claude-agent-sdk/index.js';
import { deploy, eventsOf } from '../support/deployment.js';
import { killAndResume, race, runExample, seize, startHost } from './support.js';

const HOST = './claude-agent-sdk-host.mjs';
const key = { projectKey: 'shop', sessionId: randomUUID() };
const entry = (type, message, fields = {}) => ({ type, uuid: randomUUID(), message, ...fields });

/** A model that calls each tool until it has seen its result. */
function shop({ messages }) {
  const next = ['charge', 'ship'].find((name) => !JSON.stringify(messages).includes(`${name} is done`));
  return next
    ? { type: 'tool_use', id: `toolu_${randomUUID()}`, name: `mcp__shop__${next}`, input: {} }
    : { type: 'text', text: 'Bought.' };
}

describe("the SDK's conformance suite", () => {
  runSessionStoreConformance(async () => new BatonSessionStore((await deploy()).baton), { test });
});

describe('the store', () => {
  it('drops a repeated uuid on any host, keeps entries without one, and treats all as opaque', async () => {
    const { baton } = await deploy();
    const odd = entry('user', { content: 'nul \0, half \ud800 '.repeat(9) }, { $: ['content'], $bytes: 'x' });
    const entries = [odd, { type: 'mode' }, { type: 'baton.value' }, entry('assistant', { content: [7] })];
    await Promise.all([0, 1].map(() => new BatonSessionStore(baton).append(key, [...entries, odd])));
    expect(await new BatonSessionStore(baton).load(key)).toEqual([...entries, entries[1], entries[2]]);
  });

  it('counts the tokens of a response once, stores a text once, and leaves sub-agents out of the messages', async () => {
    const { baton } = await deploy();
    const store = new BatonSessionStore(baton, { project: 'support' });
    const output = 'The parcel left the depot on Tuesday and arrives on Friday.';
    const response = (block, output_tokens) =>
      entry('assistant', { id: 'msg_1', content: [block], usage: { input_tokens: 10, output_tokens } });
    await store.append(key, [
      entry('user', { content: 'Where is it?' }),
      response({ type: 'text', text: 'Looking.' }, 1),
    ]);
    await store.append({ ...key, subpath: 'subagents/a' }, [entry('user', { content: 'aside' })]);
    await new BatonSessionStore(baton, { project: 'support' }).append({ ...key, projectKey: 'another-folder' }, [
      response({ type: 'tool_use', id: 'toolu_1', name: 'track', input: {} }, 5),
      entry(
        'user',
        { content: [{ type: 'tool_result', tool_use_id: 'toolu_1', content: output }] },
        { toolUseResult: output },
      ),
    ]);
    const session = store.session(key);
    expect(await session.info()).toMatchObject({
      project: 'support',
      summary: { title: 'Where is it?', tokenTotal: 15, toolBreakdown: { track: 1 } },
    });
    expect((await session.messages()).messages.map(({ role }) => role)).toEqual(['user', 'assistant', 'user']);
    expect(JSON.stringify(await eventsOf(session)).split(output)).toHaveLength(2);
  });

  it('under a lease, resumes what the drop-in stored, and aborts the query rather than leave a hole', async () => {
    const { baton } = await deploy({ maxBatchBytes: 2_048 });
    const store = new BatonSessionStore(baton);
    await store.append(key, [entry('user', { content: 'hi' })]);
    const lease = await store.session(key).acquire();
    await expect(leased(lease, { resume: key.sessionId })).rejects.toMatchObject({ code: 'INVALID_INPUT' });
    const { resume, sessionStore, abortController } = await leased(lease);
    expect(resume).toBe(key.sessionId);
    for (let attempt = 0; attempt < 3; attempt++) {
      expect(abortController.signal.aborted).toBe(false);
      await expect(sessionStore.append(key, [entry('user', { content: 'x'.repeat(4_096) })])).rejects.toThrow();
    }
    expect(abortController.signal.reason).toMatchObject({ code: 'TOO_LARGE' });
  });
});

describe('across hosts', () => {
  it('finishes the run of a killed host in another folder, and of two that resume at once only one goes on', async () => {
    const { session, result, ran } = await killAndResume(HOST, await deploy(), {
      MOCK_API: await mockMessagesApi(shop),
    });
    expect(result).toBe('Bought.');
    expect(ran).toEqual([['charge', 'ship'], ['ship'], []]);
    expect((await session.info()).summary).toMatchObject({
      title: 'Buy it.',
      tokenTotal: 60,
      toolBreakdown: { mcp__shop__charge: 1, mcp__shop__ship: 2 },
    });
    expect(await session.messages()).toMatchObject({ repairs: [] });
  }, 120_000);

  it('neither writes nor starts a tool once the session is lost, even if the query is not aborted', async () => {
    const { baton, env } = await deploy();
    const session = baton.session('job');
    let lastSeq;
    const MOCK_API = await mockMessagesApi(async (request) => {
      if (lastSeq) return { type: 'text', text: 'Stopped.' };
      await seize(session);
      ({ lastSeq } = await session.info());
      return shop(request);
    });
    const host = await race([startHost(HOST, { ...env, MOCK_API, DEAF: '1' }, 'next')]);
    await host.next('done', 50_000);
    expect(host.messages.filter(({ ran }) => ran)).toEqual([]);
    expect(await session.info()).toMatchObject({ lastSeq });
  });

  it('starts no tool whose permission came after the session was lost', async () => {
    const { baton, env } = await deploy();
    const host = await race([
      startHost(HOST, { ...env, MOCK_API: await mockMessagesApi(shop), DEAF: '1', ASK: '1' }, 'next'),
    ]);
    await host.next('asking', 50_000);
    await seize(baton.session('job'));
    host.send('allow');
    await host.next('done', 50_000);
    expect(host.messages.filter(({ ran }) => ran)).toEqual([]);
  });

  it('runs the example', async () => {
    expect(await runExample('claude-agent-sdk')).toBe(
      'May the agent call mcp__shop__refund?\nhost-b refunds order 7\nOrder 7 is refunded.\n',
    );
  });
});
