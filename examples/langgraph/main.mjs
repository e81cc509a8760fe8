// A graph that stops for an approval on one host and finishes on another. It needs only Redis: see `baton up`.
import { AIMessage } from '@langchain/core/messages';
import { Command, interrupt, MessagesAnnotation, START, StateGraph } from '@langchain/langgraph';
import { connect } from 'agent-baton';
import { BatonSaver, leased } from 'agent-baton/langgraph';

const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace } = process.env;
const id = `refund-${Date.now()}`;

const builder = new StateGraph(MessagesAnnotation)
  .addNode('agent', () => {
    const approved = interrupt('Refund order 7?');
    return { messages: [new AIMessage(approved ? 'Order 7 is refunded.' : 'No refund was made.')] };
  })
  .addEdge(START, 'agent');

async function runOn(host, input) {
  const baton = await connect({ redis, archive, namespace, host });
  try {
    const graph = builder.compile({ checkpointer: new BatonSaver(baton) });
    const session = await baton.open({ id });
    const lease = await session.acquire({ waitMs: 30_000 });
    const state = await graph.invoke(input, leased(lease)).finally(() => lease.release());
    console.log(`${host}: ${state.__interrupt__?.[0].value ?? state.messages.at(-1).content}`);
  } finally {
    await baton.close();
  }
}

await runOn('host-a', { messages: [{ role: 'user', content: 'Please refund order 7.' }] });
await runOn('host-b', new Command({ resume: true }));
