import { turnHandler } from 'agent-baton/ai-sdk';
import { APICallError, gateway, ToolLoopAgent, tool } from 'ai';
import { z } from 'zod';

const textOf = (parts) => parts.map(({ type, text }) => (type === 'text' ? text : '')).join('');

function neutralMessages({ role, content }) {
  if (role === 'system') return [];
  if (role === 'user') return { role, text: textOf(content) };
  if (role === 'tool')
    return content.map(({ toolCallId: id, output }) => ({ role, id, text: output.value ?? output.reason }));
  const calls = content.flatMap(({ type, toolCallId: id, toolName: name, input }) =>
    type === 'tool-call' ? { id, name, input } : [],
  );
  return { role, text: textOf(content), calls };
}

async function* partsOf({ text, chunks, calls, usage }) {
  if (text) yield { type: 'text-start', id: '0' };
  for await (const delta of chunks) yield { type: 'text-delta', id: '0', delta };
  if (text) yield { type: 'text-end', id: '0' };
  for (const { id, name, input } of calls)
    yield { type: 'tool-call', toolCallId: id, toolName: name, input: JSON.stringify(input) };
  yield {
    type: 'finish',
    finishReason: { unified: calls.length > 0 ? 'tool-calls' : 'stop' },
    usage: { inputTokens: { total: usage.input }, outputTokens: { total: usage.output } },
  };
}

export default function driver(script) {
  const model = {
    specificationVersion: gateway.specificationVersion,
    provider: 'script',
    modelId: 'script',
    supportedUrls: {},
    async doStream({ prompt, abortSignal: _, ...settings }) {
      const system = prompt.filter(({ role }) => role === 'system');
      const request = { settings: { ...settings, system }, messages: prompt.flatMap(neutralMessages) };
      const response = await script.model(request).catch(({ message, status, headers }) => {
        throw new APICallError({ message, url: '', statusCode: status, responseHeaders: headers });
      });
      return { stream: ReadableStream.from(partsOf(response)) };
    },
  };
  const tools = script.tools.map(({ name, needsApproval, run }) => [
    name,
    tool({
      inputSchema: z.object({ amount: z.number() }),
      needsApproval,
      execute: (input, { abortSignal: signal }) => run(input, { signal }),
    }),
  ]);
  const agent = new ToolLoopAgent({
    model,
    instructions: 'Help.',
    temperature: 0.25,
    tools: Object.fromEntries(tools),
  });

  return {
    handler: turnHandler(agent),

    withoutBaton() {
      const messages = [];
      return async (content, decide) => {
        for (messages.push({ role: 'user', content }); ; ) {
          const result = await agent.stream({ messages: [...messages] });
          messages.push(...((await result.responseMessages) ?? (await result.response).messages));
          const answers = [];
          for (const { type, approvalId, toolCall } of await result.content) {
            if (type !== 'tool-approval-request') continue;
            const answer = await decide({ name: toolCall.toolName, input: toolCall.input });
            const decision = { approved: answer === 'approve', reason: answer.reason };
            answers.push({ type: 'tool-approval-response', approvalId, ...decision });
          }
          if (answers.length === 0) return result.text;
          messages.push({ role: 'tool', content: answers });
        }
      };
    },
  };
}
