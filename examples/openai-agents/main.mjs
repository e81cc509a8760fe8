// A run that waits for an approval while no host has it, and goes on on another. It needs only Redis: see `baton up`.
import { Agent, run, setTracingDisabled, tool } from '@openai/agents';
import { assistantMessage, functionCall, ScriptedModel } from '@openai/agents/testing';
import { connect } from 'agent-baton';
import { journalled, LeasedSession, recorded } from 'agent-baton/openai-agents';
import { z } from 'zod';

setTracingDisabled(true);
const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace } = process.env;

// For a real model: new OpenAIProvider().getModel(name).
const model = new ScriptedModel([
  [functionCall('refund', { order: 7 }, { callId: 'call-1' })],
  [assistantMessage('Order 7 is refunded.')],
]);
const refund = tool({
  name: 'refund',
  description: 'Refunds an order.',
  parameters: z.object({ order: z.number() }),
  needsApproval: true,
  execute: journalled(({ order }) => `Refunded order ${order}.`),
});
const agent = new Agent({ name: 'Support', model: recorded(model), tools: [refund] });

/** Works through the session's input. This is also a handler for `baton.serve`. */
async function handle(lease) {
  const session = new LeasedSession(lease);
  let result;
  for await (const { seq, event } of lease.inbox()) {
    const input = event.type === 'prompt' ? event.text : await session.resume(agent);
    if (input) result = await session.turn((options) => run(agent, input, options), { ack: seq });
    else await lease.ack(seq);
  }
  return result;
}

async function runOn(host, id) {
  const baton = await connect({ redis, archive, namespace, host });
  const result = await handle(await baton.session(id).acquire()).finally(() => baton.close());
  console.log(`${host}: ${result.interruptions.length > 0 ? 'waiting' : result.finalOutput}`);
}

const baton = await connect({ redis, archive, namespace });
const session = await baton.create();
await session.send({ type: 'prompt', text: 'Please refund order 7.' });
await runOn('host-a', session.id);

const { question } = await session.info();
console.log(question.prompt);
await session.answer(question.id, 'approve');
await runOn('host-b', session.id);
await baton.close();
