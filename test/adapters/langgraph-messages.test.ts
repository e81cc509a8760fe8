import { AIMessage, AIMessageChunk, ChatMessage, HumanMessage, ToolMessage } from '@langchain/core/messages';
import { Command, interrupt } from '@langchain/langgraph';
import { ToolNode } from '@langchain/langgraph/prebuilt';
import { expect, it } from 'vitest';
import { BatonSaver } from '../../src/adapters/langgraph/index.js';
import { deploy, eventsOf } from '../support/deployment.js';
import { callsIn, graphOf, linesOf, toolOf } from './langgraph-support.js';

const config = { configurable: { thread_id: 'chat' } };
const usage_metadata = { input_tokens: 5, output_tokens: 7, total_tokens: 12 };
const text = (text) => ({ type: 'text', text });
const call = { id: 'c1', name: 'look', args: { at: 'it' } };
const block = { type: 'tool_call', ...call };
const chunk = { id: 'c1', name: 'look', args: '{"at":"it"}', index: 0 };
const asFunction = { id: 'c1', type: 'function', function: { name: 'look', arguments: chunk.args } };
const v1 = { response_metadata: { output_version: 'v1' } };
const looks = () => new AIMessage({ content: 'Looking.', tool_calls: [call], usage_metadata });

/** Two runs on two savers, so that each message is also loaded and stored again. */
async function converse(question, response) {
  const { baton } = await deploy();
  const nodes = {
    model: () => ({ messages: [response] }),
    tool: () => ({ messages: [new ToolMessage({ content: 'a cat', tool_call_id: 'c1' })] }),
  };
  await graphOf(nodes, { checkpointer: new BatonSaver(baton) }).invoke({ messages: [question] }, config);
  await graphOf({ idle: () => ({}) }, { checkpointer: new BatonSaver(baton) }).invoke(
    { messages: ['Thanks.'] },
    config,
  );
  return baton.session('chat');
}

it.each([
  [
    'blocks',
    new HumanMessage({ contentBlocks: [text('What?')] }),
    new AIMessage({ contentBlocks: [text('Looking.'), block], usage_metadata }),
  ],
  [
    'version 1 output',
    'What?',
    new AIMessage({ content: [text('Looking.')], tool_calls: [call], usage_metadata, ...v1 }),
  ],
  [
    'chunks',
    ['human', 'What?'],
    new AIMessageChunk({ content: 'Looking.', tool_call_chunks: [chunk], usage_metadata }),
  ],
  [
    "OpenAI's objects",
    { role: 'user', content: [text('What?')] },
    { role: 'assistant', content: 'Looking.', tool_calls: [asFunction], usage_metadata },
  ],
  [
    'objects with blocks',
    { type: 'human', contentBlocks: [text('What?')] },
    { type: 'ai', contentBlocks: [text('Looking.'), block], usage_metadata },
  ],
  [
    "Anthropic's blocks",
    new ChatMessage('What?', 'user'),
    new AIMessage({
      content: [
        { ...text('Looking.'), index: 0 },
        { type: 'tool_use', id: 'c1', name: 'look', input: chunk.args },
      ],
      tool_calls: [call],
      usage_metadata,
    }),
  ],
  [
    'older usage',
    'What?',
    new AIMessage({
      content: 'Looking.',
      tool_calls: [call],
      response_metadata: { tokenUsage: { promptTokens: 5, completionTokens: 7 } },
    }),
  ],
])('has the title, the tokens and the messages of %s', async (_, question, response) => {
  const session = await converse(question, response);
  expect((await session.info()).summary).toMatchObject({ title: 'What?', tokenTotal: 12, toolCallCount: 1 });
  expect(await linesOf(session)).toEqual([
    'user: What?',
    'assistant: Looking.look{"at":"it"}',
    'tool: a cat',
    'user: Thanks.',
  ]);
  expect((await session.messages()).repairs).toEqual([]);
});

it("gives LangChain's images in the provider's form, and stores them once", async () => {
  const data = 'iVBORw0K'.repeat(20);
  const url = 'https://example.com/cat.png';
  const content = [
    { type: 'image', mimeType: 'image/png', data },
    { type: 'image', source_type: 'url', url },
  ];
  const session = await converse(new HumanMessage({ content }), looks());
  expect((await session.messages()).messages[0].content).toEqual([
    { type: 'image', source: { type: 'base64', media_type: 'image/png', data } },
    { type: 'image', source: { type: 'url', url } },
  ]);
  expect(JSON.stringify(await eventsOf(session)).split(data)).toHaveLength(2);
});

it('records the input that ran, after two reviewers have edited a call', async () => {
  const { baton } = await deploy();
  const asking = (amount) => ({
    messages: [new AIMessage({ id: 'm1', content: '', tool_calls: [{ id: 'c1', name: 'pay', args: { amount } }] })],
  });
  const review = () => asking(interrupt('How much?'));
  const nodes = {
    model: () => asking(9000),
    first: review,
    second: review,
    tools: new ToolNode([toolOf('pay', ({ amount }) => `paid ${amount}`)]),
  };
  for (const input of [{ messages: ['Pay.'] }, new Command({ resume: 900 }), new Command({ resume: 90 })])
    await graphOf(nodes, { checkpointer: new BatonSaver(baton) }).invoke(input, config);
  const session = baton.session('chat');
  expect(await callsIn(session)).toMatchObject([{ input: { amount: 90 }, output: 'paid 90' }]);
  expect(await linesOf(session)).toEqual(['user: Pay.', 'assistant: pay{"amount":90}', 'tool: paid 90']);
  expect((await session.info()).summary.toolCallCount).toBe(1);
});
