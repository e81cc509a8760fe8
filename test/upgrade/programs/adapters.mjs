// Begins or finishes work in each adapter, with the build in argv[2].
import { pathToFileURL } from 'node:url';
import { AIMessage } from '@langchain/core/messages';
import { Command, interrupt, MessagesAnnotation, START, StateGraph } from '@langchain/langgraph';
import { Agent, run, setTracingDisabled, tool } from '@openai/agents';
import { assistantMessage, functionCall, ScriptedModel } from '@openai/agents/testing';
import { z } from 'zod';

const [build, phase, options] = process.argv.slice(2);
const begins = phase === 'begin';
const load = (path) => import(pathToFileURL(`${build}/dist/${path}/index.js`));
const baton = await (await load('src')).connect(JSON.parse(options));
setTracingDisabled(true);

async function holding(id, work) {
  const lease = await (await baton.open({ id })).acquire();
  return work(lease).finally(() => lease.release());
}

async function langgraph(lease) {
  const { BatonSaver, leased } = await load('src/adapters/langgraph');
  const graph = new StateGraph(MessagesAnnotation)
    .addNode('draft', () => ({ messages: [new AIMessage(`Drafted in ${phase}.`)] }))
    .addNode('ask', () => ({ messages: [new AIMessage(interrupt('Send it?'))] }))
    .addEdge(START, 'draft')
    .addEdge('draft', 'ask')
    .compile({ checkpointer: new BatonSaver(baton) });
  const input = begins ? { messages: [{ role: 'user', content: 'Write.' }] } : new Command({ resume: 'Sent.' });
  return (await graph.invoke(input, leased(lease))).messages.map(({ content }) => content);
}

/** Without an approval, the first run fails after its tool, since its model has no second response. */
async function openAiAgents(lease, needsApproval) {
  const { journalled, LeasedSession, recorded } = await load('src/adapters/openai-agents');
  const response = begins ? functionCall('refund', {}, { callId: 'call-1' }) : assistantMessage('Done.');
  const execute = journalled(() => `Refunded in ${phase}.`);
  const refund = tool({ name: 'refund', description: 'Refunds.', parameters: z.object({}), needsApproval, execute });
  const agent = new Agent({ name: 'Support', model: recorded(new ScriptedModel([[response]])), tools: [refund] });
  const session = new LeasedSession(lease);
  const { question } = await lease.session.info();
  if (question) await lease.session.answer(question.id, 'approve');
  const input = question ? await session.resume(agent) : 'Refund.';
  await session.turn((given) => run(agent, input, given)).catch((error) => begins || Promise.reject(error));
  return (await session.getItems()).map((item) => item.output?.text ?? item.role ?? item.type);
}

async function claudeAgentSdk() {
  const store = new (await load('src/adapters/claude-agent-sdk')).BatonSessionStore(baton);
  const key = { projectKey: 'app', sessionId: 'chat' };
  const entry = (uuid) => ({ type: 'user', uuid, message: { role: 'user', content: `Said in ${uuid}.` } });
  await store.append(key, begins ? [entry('begin')] : [entry('begin'), entry('finish')]);
  return (await store.load(key)).map(({ message }) => message.content);
}

async function resumableStream() {
  const streams = (await load('src/adapters/resumable-stream')).createResumableStreamContext(baton);
  const stream = begins
    ? await streams.createNewResumableStream('answer', () => ReadableStream.from(['One, ', 'twö.']))
    : await streams.resumeExistingStream('answer', 2);
  let text = '';
  for await (const chunk of stream) text += chunk;
  return text;
}

const results = {
  stream: await resumableStream(),
  graph: await holding('graph', langgraph),
  approved: await holding('approved', (lease) => openAiAgents(lease, true)),
  retried: await holding('retried', (lease) => openAiAgents(lease, false)),
  transcript: await claudeAgentSdk(),
};
await baton.project().configure({ retention: { coldAfterMs: 0 } });
await (await load('workers')).workOnce(baton);
await baton.close();
process.send({ type: 'done', results });
