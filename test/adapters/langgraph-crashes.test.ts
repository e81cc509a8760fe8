import { AIMessage } from '@langchain/core/messages';
import { entrypoint, interrupt, task } from '@langchain/langgraph';
import { createReactAgent } from '@langchain/langgraph/prebuilt';
import { describe, expect, test } from 'vitest';
import { turnHandler } from '../../src/adapters/langgraph/index.js';
import { crashAtEveryWrite } from '../../src/testing/index.js';
import { POOL } from '../features/turns/support.js';
import { redisUrl, slowTests } from '../support/servers.js';
import { caller, graphOf, linesOf, prompt, toolOf } from './langgraph-support.js';

/**
 * Answers each question with its own prompt, or approves it. A tool that is cut off may run again, so `pay` goes by its
 * key. Every run must ask the same, pay the same and leave the same conversation.
 */
async function atEveryWrite(build, options = {}) {
  const { result, crashes } = await crashAtEveryWrite(
    async (fleet) => {
      const paid = new Map();
      const pay = toolOf('pay', ({ amount }, { configurable }) => {
        paid.set(configurable.idempotencyKey, amount);
        return `paid ${amount}`;
      });
      await fleet.addHost((baton) =>
        baton.agent(POOL, turnHandler(build(pay), { repeatableTools: ['pay'], ...options })),
      );
      const session = await fleet.baton.create(POOL);
      const { lastSeq } = await session.send(prompt('Go.'));
      const asked = [];
      for (;;) {
        await fleet.advance(0);
        const { questions, summary } = await session.info();
        for (const { id, prompt, choices } of questions) {
          asked.push([prompt, paid.size]);
          await session.answer(id, choices ? 'approve' : `re ${prompt}`);
        }
        if (questions.length > 0) continue;
        const { reply } = await session.turns.wait(lastSeq);
        const [amounts, lines] = [[...paid.values()].sort(), await linesOf(session)];
        return { asked, amounts, lines, tokens: summary.tokenTotal, reply: reply[0]?.content ?? reply[0]?.output };
      }
    },
    { redis: redisUrl() },
  );
  expect(crashes.length).toBeGreaterThan(10);
  return result;
}

describe.runIf(slowTests)('wherever the host of a graph dies', { timeout: 900_000 }, () => {
  test('an answer reaches its own interrupt, and no later one', async () => {
    const refunds =
      (...prompts) =>
      () => ({ messages: prompts.map((text) => new AIMessage(`${interrupt(text)}.`)) });
    const result = await atEveryWrite(() =>
      graphOf({ small: refunds('$5'), inner: graphOf({ large: refunds('$5000', '$9000') }) }),
    );
    expect(result.asked).toEqual([
      ['$5', 0],
      ['$5000', 0],
      ['$9000', 0],
    ]);
    expect(result.lines).toEqual(['user: Go.', 'assistant: re $5.\nre $5000.\nre $9000.']);
  });

  test('no breakpoint is passed without an answer, and the calls of one node are each made once', async () => {
    const result = await atEveryWrite((pay) =>
      createReactAgent({ llm: caller(['pay', 1], ['pay', 2]), tools: [pay], interruptBefore: ['tools'] }),
    );
    expect(result).toMatchObject({ asked: [['May the agent go on to tools?', 0]], amounts: [1, 2], tokens: 24 });
  });

  test('nor is one after a node of a subgraph', async () => {
    const result = await atEveryWrite((pay) => {
      const nodes = { draft: () => ({}), send: async () => void (await pay.invoke({ amount: 1 })) };
      return graphOf({ inner: graphOf(nodes, { interruptAfter: ['draft'] }) });
    });
    expect(result).toMatchObject({ asked: [['May the agent go on to send?', 0]], amounts: [1] });
  });

  test("an entrypoint's own loop of a model and a tool pays once", async () => {
    const build = (pay) =>
      entrypoint({ name: 'loop' }, async (messages) => {
        const response = await caller(['pay', 1]).invoke(messages);
        const result = await task('pay', (call) => pay.invoke(call))(response.tool_calls[0]);
        return result.text;
      });
    const result = await atEveryWrite(build, { input: ({ input }) => [input.content] });
    expect(result).toMatchObject({ amounts: [1], tokens: 12, reply: 'paid 1' });
  });
});
