import { Agent, computerTool, MemorySession, Runner, tool, toolSearchTool, Usage } from '@openai/agents';
import { SandboxAgent } from '@openai/agents/sandbox';
import { turnHandler } from 'agent-baton/openai-agents';
import { z } from 'zod';

const textOf = (content) =>
  typeof content === 'string' ? content : [content].flat().reduce((all, { text }) => all + text, '');

function neutralMessages(items) {
  const messages = [];
  for (const { type, role, content, callId: id, name, arguments: input, output } of items) {
    if (type === 'function_call_result') messages.push({ role: 'tool', id, text: textOf(output) });
    else if (type === 'message') messages.push({ role, text: textOf(content), ...(role !== 'user' && { calls: [] }) });
    else {
      if (messages.at(-1).role !== 'assistant') messages.push({ role: 'assistant', text: '', calls: [] });
      messages.at(-1).calls.push({ id, name, input: JSON.parse(input) });
    }
  }
  return messages;
}

function responseOf({ text, calls, usage }) {
  const said = { type: 'message', role: 'assistant', status: 'completed', content: [{ type: 'output_text', text }] };
  const made = calls.map(({ id, name, input }) => ({
    type: 'function_call',
    callId: id,
    name,
    arguments: JSON.stringify(input),
    status: 'completed',
  }));
  return {
    output: [...(text ? [said] : []), ...made],
    usage: new Usage({ inputTokens: usage.input, outputTokens: usage.output }),
  };
}

export default function driver(script) {
  function modelOf(agent) {
    const ask = ({ input, systemInstructions, modelSettings, tools, handoffs }) => {
      const items = typeof input === 'string' ? [{ type: 'message', role: 'user', content: input }] : input;
      const settings = { systemInstructions, modelSettings, tools, handoffs };
      return script.model({ agent, settings, messages: neutralMessages(items) });
    };
    return {
      getResponse: async (request) => responseOf(await ask(request)),
      async *getStreamedResponse(request) {
        const reply = await ask(request);
        for await (const delta of reply.chunks) yield { type: 'output_text_delta', delta };
        yield { type: 'response_done', response: { id: 'response', ...responseOf(reply) } };
      },
    };
  }

  const tools = script.tools.map(({ name, needsApproval, run }) =>
    tool({
      name,
      description: name,
      parameters: z.object({ amount: z.number() }),
      needsApproval,
      execute: (input, _, { signal }) => run(input, { signal }),
    }),
  );
  const subAgents = script.subAgents.map(({ name, instructions }) =>
    new Agent({ name, instructions, tools, model: modelOf(name) }).asTool({ toolName: name, toolDescription: name }),
  );
  // By name, since the SDK has default settings for it.
  const agent = new Agent({ name: 'Main', model: 'gpt-5', tools: [...tools, ...subAgents] });
  const runner = new Runner({ modelProvider: { getModel: () => modelOf() } });
  const withTool = (added) => turnHandler(agent.clone({ tools: [...tools, added] }), { runner });

  return {
    handler: turnHandler(agent, { runner, stream: true }),

    withoutBaton() {
      const session = new MemorySession();
      return async (prompt, decide) => {
        let result = await runner.run(agent, prompt, { session });
        while (result.interruptions.length > 0) {
          for (const call of result.interruptions) {
            const answer = await decide({ name: call.name, input: JSON.parse(call.arguments) });
            if (answer === 'approve') result.state.approve(call);
            else result.state.reject(call, { message: answer.reason });
          }
          result = await runner.run(agent, result.state, { session });
        }
        return result.finalOutput;
      };
    },

    unfenced: [
      () => withTool(computerTool({ computer: () => ({}) })),
      () => withTool(toolSearchTool({ execution: 'client', execute: () => tools })),
      () => turnHandler(new SandboxAgent({ name: 'Coder', tools }), { runner }),
    ],
  };
}
