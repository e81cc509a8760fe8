import { randomUUID } from 'node:crypto';
import { AIMessage, ToolMessage } from '@langchain/core/messages';
import { MessagesAnnotation, START, StateGraph } from '@langchain/langgraph';
import { Agent, run, setTracingDisabled, tool, Usage } from '@openai/agents';
import { assistantMessage, functionCall, ScriptedModel } from '@openai/agents/testing';
import { describe, expect, it, vi } from 'vitest';
import { z } from 'zod';
import { BatonSessionStore } from '../../src/adapters/claude-agent-sdk/index.js';
import { BatonSaver, leased } from '../../src/adapters/langgraph/index.js';
import { BatonSession, journalled, LeasedSession, recorded } from '../../src/adapters/openai-agents/index.js';
import { createResumableStreamContext } from '../../src/adapters/resumable-stream/index.js';
import { workOnce } from '../../workers/index.js';
import { baton as command } from '../cli/support.js';
import { collect, deploy } from '../support/deployment.js';
import { startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';

vi.stubEnv('LANGSMITH_TRACING', 'false');
vi.stubEnv('LANGCHAIN_TRACING_V2', 'false');
setTracingDisabled(true);

const [QUESTION, OUTPUT, ANSWER] = ['Where is it?', 'Left the depot.', 'It arrives on Friday.'];
const usage = { input_tokens: 10, output_tokens: 5, total_tokens: 15 };
const camelUsage = { inputTokens: 10, outputTokens: 5, totalTokens: 15 };
const key = { projectKey: 'default', sessionId: 'claude' };

const graphOf = (baton, id) =>
  new StateGraph(MessagesAnnotation)
    .addSequence({
      plan: () => ({ messages: [new AIMessage({ content: '', tool_calls: [{ id, name: 'track', args: {} }] })] }),
      track: () => ({ messages: [new ToolMessage({ content: OUTPUT, tool_call_id: id })] }),
      answer: () => ({ messages: [new AIMessage({ content: ANSWER, usage_metadata: usage })] }),
    })
    .addEdge(START, 'plan')
    .compile({ checkpointer: new BatonSaver(baton) });

async function underLease(baton, id, work) {
  const lease = await (await baton.open({ id })).acquire();
  await work(lease).finally(() => lease.release());
}

/** By session: how its adapter stores one turn with a call of that id, and what the framework gets back. */
const ADAPTERS = {
  langgraph: {
    turn: (baton, id) =>
      underLease(baton, 'langgraph', (lease) =>
        graphOf(baton, id).invoke({ messages: [{ role: 'user', content: QUESTION }] }, leased(lease)),
      ),
    load: async (baton) =>
      (await graphOf(baton).getState({ configurable: { thread_id: 'langgraph' } })).values.messages,
  },
  'default:claude': {
    turn: (baton, id) =>
      new BatonSessionStore(baton).append(
        key,
        [
          { type: 'user', message: { content: QUESTION } },
          { type: 'assistant', message: { content: [{ type: 'tool_use', id, name: 'track', input: {} }] } },
          { type: 'user', message: { content: [{ type: 'tool_result', tool_use_id: id, content: OUTPUT }] } },
          { type: 'assistant', message: { content: [{ type: 'text', text: ANSWER }], usage } },
        ].map((entry) => ({ ...entry, uuid: randomUUID() })),
      ),
    async load(baton) {
      const store = new BatonSessionStore(baton);
      expect(await store.listSessions('default')).toMatchObject([{ sessionId: 'claude' }]);
      return store.load(key);
    },
  },
  openai: {
    turn(baton, callId) {
      const answer = { output: [assistantMessage(ANSWER)], usage: new Usage({ requests: 1, ...camelUsage }) };
      const model = recorded(new ScriptedModel([[functionCall('track', {}, { callId })], answer]));
      const track = tool({
        name: 'track',
        description: '',
        parameters: z.object({}),
        execute: journalled(() => OUTPUT),
      });
      const agent = new Agent({ name: 'Support', model, tools: [track] });
      return underLease(baton, 'openai', (lease) =>
        new LeasedSession(lease).turn((options) => run(agent, QUESTION, options)),
      );
    },
    load: (baton) => new BatonSession(baton, { sessionId: 'openai' }).getItems(),
  },
  stream: {
    turn(baton, toolCallId) {
      const frames = [
        { type: 'tool-input-available', toolCallId, toolName: 'track', input: {} },
        { type: 'tool-output-available', toolCallId, output: OUTPUT },
        ...ANSWER.split(/(?= )/).map((delta) => ({ type: 'text-delta', id: 'text', delta })),
        { type: 'text-end', id: 'text' },
        { type: 'finish', messageMetadata: { totalUsage: camelUsage } },
      ].map((part) => `data: ${JSON.stringify(part)}\n\n`);
      return underLease(baton, 'stream', async (lease) => {
        const streams = createResumableStreamContext(lease, { prompt: QUESTION });
        await collect(await streams.createNewResumableStream(toolCallId, () => ReadableStream.from(frames)));
      });
    },
    async load(baton) {
      const streams = createResumableStreamContext(baton.session('stream'));
      const found = await Promise.all(['first', 'second'].map((id) => streams.resumeExistingStream(id)));
      return Promise.all(found.filter(Boolean).map(async (stream) => (await collect(stream)).join('')));
    },
  },
};
const IDS = Object.keys(ADAPTERS).sort();
const each = (method, ...args) => Promise.all(IDS.map((id) => ADAPTERS[id][method](...args)));

describe('a session of any adapter', () => {
  it('has a title, counts and readable messages on the command line', async () => {
    const { baton, env } = await deploy();
    await each('turn', baton, 'first');
    const [listed, found, shown, ...exported] = await Promise.all(
      [
        ['ls', '--json'],
        ['search', 'arrives on', '--json'],
        ['show', 'openai'],
        ...IDS.map((id) => ['export', id]),
      ].map((args) => command(args, { env })),
    );
    const summary = { title: QUESTION, tokenTotal: 15, toolCallCount: 1, toolBreakdown: { track: 1 } };
    expect(listed.json).toMatchObject(IDS.map(() => ({ summary })));
    expect(found.json.map(({ session, type }) => [session, type]).sort()).toEqual(
      IDS.map((id) => [id, 'llm_response']),
    );
    expect(shown.stdout).toMatch(/Title +Where is it\?.*Tokens +15.*Tools +track 1/s);
    for (const { stdout } of exported) {
      const passages = stdout.split('\n').filter((line) => /^(## |> |\*\*|Left)/.test(line));
      expect(passages).toEqual([
        '## User',
        `> ${QUESTION}`,
        '**Call: track**',
        '**Result: track**',
        OUTPUT,
        '## Assistant',
        `> ${ANSWER}`,
      ]);
      expect(stdout).not.toMatch(/langgraph\.|claude-code\.|openai-agents|resumable-stream/);
    }
  });

  it.each(['cold storage', 'the loss of Redis'])('loads the same and goes on after %s', async (what) => {
    const deployment = await deploy();
    let { baton } = deployment;
    await each('turn', baton, 'first');
    const before = await each('load', baton);
    expect(before.map(({ length }) => length)).toEqual([4, 4, 4, 1]);

    if (what === 'cold storage') {
      await baton.project().configure({ retention: { coldAfterMs: 0 } });
      await until(async () => (await workOnce(baton)) && (await baton.list()).sessions.every(({ cold }) => cold));
    } else {
      await workOnce(baton);
      const { url: redis } = await startStandalone();
      const restored = await command(['restore'], { env: { ...deployment.env, BATON_REDIS_URL: redis } });
      expect(restored.code, restored.stderr).toBe(0);
      ({ baton } = await deploy({ redis, archive: deployment.archive, namespace: deployment.namespace }));
    }
    expect(await each('load', baton)).toEqual(before);
    await each('turn', baton, 'second');
    expect((await each('load', baton)).map(({ length }) => length)).toEqual([8, 8, 8, 2]);
    const summary = { title: QUESTION, tokenTotal: 30, toolCallCount: 2 };
    expect((await baton.list()).sessions).toMatchObject(IDS.map(() => ({ summary })));
  });
});
