// A run that waits for an approval while no host has it, and goes on on another. It needs only Redis: see `baton up`.
import { Agent, setTracingDisabled, tool } from '@openai/agents';
import { assistantMessage, functionCall, ScriptedModel } from '@openai/agents/testing';
import { connect } from 'agent-baton';
import { turnHandler } from 'agent-baton/openai-agents';
import { z } from 'zod';

setTracingDisabled(true);
const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace } = process.env;

// For a real model, give its name.
const model = new ScriptedModel([
  [functionCall('refund', { order: 7 }, { callId: 'call-1' })],
  [assistantMessage('Order 7 is refunded.')],
]);
const refund = tool({
  name: 'refund',
  description: 'Refunds an order.',
  parameters: z.object({ order: z.number() }),
  needsApproval: true,
  execute: ({ order }) => `Refunded order ${order}.`,
});
const agent = new Agent({ name: 'Support', model, tools: [refund] });

const pool = 'openai-agents-example';
const baton = await connect({ redis, archive, namespace });
const session = await baton.create({ pool });
const { lastSeq: turn } = await session.send({ type: 'user_input', content: 'Please refund order 7.' });

/** Serves the pool until the turn waits or ends. */
async function runOn(host) {
  const connection = await connect({ redis, archive, namespace, host });
  connection.agent({ pool }, turnHandler(agent));
  const { status, reply } = await session.turns.wait(turn, { untilWaiting: true });
  await connection.close();
  console.log(`${host}: ${reply[0]?.content[0].text ?? status}`);
}

await runOn('host-a');
const { question } = await session.info();
console.log(question.prompt);
await session.answer(question.id, 'approve');
await runOn('host-b');
await baton.close();
