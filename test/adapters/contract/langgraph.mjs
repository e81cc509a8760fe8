import { tool } from '@langchain/core/tools';
import { Command, MemorySaver } from '@langchain/langgraph';
import { turnHandler } from 'agent-baton/langgraph';
import { createAgent, humanInTheLoopMiddleware } from 'langchain';
import { z } from 'zod';
import { ScriptedChat } from '../langgraph-model.mjs';

function neutralMessage({ type, text, tool_calls: calls = [], tool_call_id: id }) {
  if (type !== 'ai') return type === 'tool' ? { role: 'tool', id, text } : { role: 'user', text };
  return { role: 'assistant', text, calls: calls.map(({ id, name, args }) => ({ id, name, input: args })) };
}

function decisionOf(answer, { name }) {
  if (answer === 'approve') return { type: 'approve' };
  if (answer.choice === 'approve') return { type: 'edit', editedAction: { name, args: answer.input } };
  return { type: 'reject', message: answer.reason };
}

export default function driver(script) {
  const modelOf = (agent) =>
    new ScriptedChat((messages, tools) =>
      script.model({
        agent,
        settings: {
          tools: tools.map(({ name }) => name),
          system: messages.find(({ type }) => type === 'system')?.text,
        },
        messages: messages.filter(({ type }) => type !== 'system').map(neutralMessage),
      }),
    );
  const tools = script.tools.map(({ name, run }) =>
    tool((input, { signal }) => run(input, { signal }), { name, schema: z.object({ amount: z.number() }) }),
  );
  const subAgents = script.subAgents.map(({ name, instructions }) => {
    const agent = createAgent({ model: modelOf(name), tools, systemPrompt: instructions });
    const ask = async ({ input }) =>
      (await agent.invoke({ messages: [{ role: 'user', content: input }] })).messages.at(-1).text;
    return tool(ask, { name, schema: z.object({ input: z.string() }) });
  });
  const interruptOn = Object.fromEntries(script.tools.map(({ name, needsApproval }) => [name, needsApproval]));
  const agentWith = (checkpointer) =>
    createAgent({
      model: modelOf(undefined),
      tools: [...tools, ...subAgents],
      middleware: [humanInTheLoopMiddleware({ interruptOn })],
      checkpointer,
    });

  return {
    handler: turnHandler(agentWith(undefined), { config: { recursionLimit: 100 } }),

    withoutBaton() {
      const [agent, config] = [agentWith(new MemorySaver()), { configurable: { thread_id: 'alone' } }];
      return async (content, decide) => {
        let state = await agent.invoke({ messages: [{ role: 'user', content }] }, config);
        while (state.__interrupt__) {
          const decisions = [];
          for (const request of state.__interrupt__[0].value.actionRequests)
            decisions.push(decisionOf(await decide({ name: request.name, input: request.args }), request));
          state = await agent.invoke(new Command({ resume: { decisions } }), config);
        }
        return state.messages.at(-1).text;
      };
    },

    unfenced: [
      () => turnHandler(agentWith(false)),
      () => turnHandler(agentWith(undefined), { config: { durability: 'exit' } }),
      () => turnHandler(agentWith(undefined), { config: () => ({ configurable: { thread_id: 'other' } }) }),
    ],
  };
}
