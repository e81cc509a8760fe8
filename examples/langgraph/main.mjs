// A graph that asks for an approval on one host and finishes on another. It needs only Redis: see `baton up`.
import { AIMessage } from '@langchain/core/messages';
import { tool } from '@langchain/core/tools';
import { interrupt, MessagesAnnotation, START, StateGraph } from '@langchain/langgraph';
import { ToolNode, toolsCondition } from '@langchain/langgraph/prebuilt';
import { connect } from 'agent-baton';
import { turnHandler } from 'agent-baton/langgraph';
import { z } from 'zod';

const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace } = process.env;
const pool = { pool: 'refunds' };

const refund = tool(
  ({ order }) =>
    interrupt(`Refund order ${order}?`) === 'yes' ? `Order ${order} is refunded.` : 'No refund was made.',
  { name: 'refund', description: 'Refunds an order.', schema: z.object({ order: z.number() }) },
);

// This stands in for `model.invoke(messages)`, so that the example needs no key.
function respond({ messages }) {
  const last = messages.at(-1);
  const call = { id: 'call-1', name: 'refund', args: { order: 7 } };
  return { messages: [new AIMessage(last.type === 'tool' ? last.text : { content: '', tool_calls: [call] })] };
}

const graph = new StateGraph(MessagesAnnotation)
  .addNode('agent', respond)
  .addNode('tools', new ToolNode([refund]))
  .addEdge(START, 'agent')
  .addConditionalEdges('agent', toolsCondition)
  .addEdge('tools', 'agent')
  .compile();

async function onHost(host, work) {
  const baton = await connect({ redis, archive, namespace, host });
  try {
    baton.agent(pool, turnHandler(graph));
    console.log(`${host}: ${await work(await baton.open({ id, ...pool }))}`);
  } finally {
    await baton.close();
  }
}

const id = `refund-${Date.now()}`;
let turn;

await onHost('host-a', async (session) => {
  ({ lastSeq: turn } = await session.send({ type: 'user_input', content: 'Please refund order 7.' }));
  await session.turns.wait(turn, { untilWaiting: true });
  return (await session.info()).question.prompt;
});

await onHost('host-b', async (session) => {
  await session.answer((await session.info()).question.id, 'yes');
  return (await session.turns.wait(turn)).reply[0].content;
});
