import { randomUUID } from 'node:crypto';
import { Agent, run, tool } from '@openai/agents';
import { assistantMessage, functionCall, modelResponder, ScriptedModel } from '@openai/agents/testing';
import { journalled, LeasedSession, recorded } from 'agent-baton/openai-agents';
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
    execute: journalled(async () => {
      process.send({ ran: name });
      if (isFirst && name === 'ship') await hang();
      return `${name} is done`;
    }),
  }),
);

const agent = new Agent({ name: 'Shop', model: recorded(new ScriptedModel(Array(4).fill(respond))), tools });

await work(async (lease) => {
  return (await new LeasedSession(lease).turn((options) => run(agent, 'Buy it.', options))).finalOutput;
});
