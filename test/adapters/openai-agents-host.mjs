import { randomUUID } from 'node:crypto';
import { Agent, run, tool } from '@openai/agents';
import { assistantMessage, functionCall, modelResponder, ScriptedModel } from '@openai/agents/testing';
import { LeasedSession } from 'agent-baton/openai-agents';
import { z } from 'zod';
import { hang, isFirst, work } from './host.mjs';

const STEPS = ['charge', 'ship', 'thank'];

// Like a real model, it gives a call a new id each time that it is asked.
const respond = modelResponder(({ request: { input } }) => {
  const results = input.filter(({ type }) => type === 'function_call_result').map(({ output }) => output.text);
  const next = STEPS[results.length];
  return [next ? functionCall(next, {}, { callId: randomUUID() }) : assistantMessage(results.join('|'))];
});
const tools = STEPS.map((name) =>
  tool({
    name,
    description: name,
    parameters: z.object({}),
    async execute() {
      process.send({ ran: name });
      if (isFirst && name === 'ship') await hang();
      return `${name} is done`;
    },
  }),
);

await work(async (lease) => {
  const session = new LeasedSession(lease);
  const model = session.model(new ScriptedModel(Array(4).fill(respond)));
  const agent = new Agent({ name: 'Shop', model, tools: session.tools(tools) });
  return (await session.turn((options) => run(agent, 'Buy it.', options))).finalOutput;
});
