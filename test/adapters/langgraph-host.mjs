import { AIMessage } from '@langchain/core/messages';
import { MessagesAnnotation, START, StateGraph } from '@langchain/langgraph';
import { BatonSaver, leased } from 'agent-baton/langgraph';
import { baton, hang, isFirst, work } from './host.mjs';

const node = (name) => async () => {
  process.send({ ran: name });
  if (isFirst && name === 'ship') await hang();
  return { messages: [new AIMessage(name)] };
};
const graph = new StateGraph(MessagesAnnotation)
  .addSequence({ charge: node('charge'), ship: node('ship'), thank: node('thank') })
  .addEdge(START, 'charge')
  .compile({ checkpointer: new BatonSaver(baton) });

await work(async (lease) => {
  const { messages } = await graph.invoke(
    isFirst ? { messages: [{ role: 'user', content: 'buy' }] } : null,
    leased(lease),
  );
  return messages.map(({ content }) => content);
});
