import { createSdkMcpServer, query, tool } from '@anthropic-ai/claude-agent-sdk';
import { turnHandler } from 'agent-baton/claude-agent-sdk';
import { z } from 'zod';
import { mockMessagesApi, offline } from '../../../examples/claude-agent-sdk/offline.mjs';

const PREFIX = 'mcp__shop__';
/** The SDK's note to the model when it resumes a turn. */
const GO_ON = 'Continue from where you left off.';

const blocksOf = (content) => (typeof content === 'string' ? [{ type: 'text', text: content }] : (content ?? []));
const isReminder = ({ text }) => text?.startsWith('<system-reminder>') || text?.trim() === GO_ON;
const textOf = (content) =>
  blocksOf(content)
    .filter((block) => !isReminder(block))
    .map(({ text }) => text ?? '')
    .join('');
/** A sub-agent's result ends with its random id and its time, and the SDK adds a newline before a note of its own. */
const withoutTrailer = (text) => text.replace(/agentId: .*/s, '').trimEnd();

function neutralCall({ id, name, input }) {
  if (name === 'Agent') return { id, name: input.subagent_type, input: { input: input.prompt } };
  return { id, name: name.slice(PREFIX.length), input };
}

function neutralMessages({ role, content }) {
  const [blocks, text] = [blocksOf(content), textOf(content)];
  if (role === 'assistant')
    return { role, text, calls: blocks.filter(({ type }) => type === 'tool_use').map(neutralCall) };
  const results = blocks
    .filter(({ type }) => type === 'tool_result')
    .map((block) => ({ role: 'tool', id: block.tool_use_id, text: withoutTrailer(textOf(block.content)) }));
  return [...results, ...(text ? [{ role, text }] : [])];
}

export default async function driver(script) {
  function callBlock({ id, name, input }) {
    if (script.tools.some((each) => each.name === name)) return { type: 'tool_use', id, name: PREFIX + name, input };
    const task = { subagent_type: name, description: name, prompt: input.input, run_in_background: false };
    return { type: 'tool_use', id, name: 'Agent', input: task };
  }

  // The SDK sends a refused request again without its optional features, and no setting turns that off.
  const refused = new Map();
  const url = await mockMessagesApi(async ({ system, messages, tools, model, max_tokens: maxTokens }) => {
    const instructions = textOf(system.slice(1));
    const request = {
      agent: script.subAgents.find((each) => instructions.includes(each.instructions))?.name,
      settings: { instructions, tools, model, maxTokens, resumed: JSON.stringify(messages).includes(GO_ON) },
      messages: messages.flatMap(neutralMessages),
    };
    const key = JSON.stringify(request.messages);
    if (refused.has(key)) throw refused.get(key);
    const { text, chunks, calls, usage } = await script.model(request).catch((error) => {
      if (error.status === 400) refused.set(key, error);
      throw error;
    });
    return { content: [...(text ? [{ type: 'text', chunks }] : []), ...calls.map(callBlock)], usage };
  });

  const tools = script.tools.map(({ name, run }) =>
    tool(name, name, { amount: z.number() }, async (input, { signal }) => ({
      content: [{ type: 'text', text: await run(input, { signal }) }],
    })),
  );
  const base = offline(url, process.cwd());
  const options = {
    ...base,
    env: { ...base.env, TMPDIR: process.cwd(), CLAUDE_CODE_MAX_RETRIES: '0', CLAUDE_CODE_DISABLE_ATTACHMENTS: '1' },
    model: 'claude-sonnet-4-5',
    permissionMode: 'default',
    tools: ['Agent'],
    allowedTools: script.tools.flatMap(({ name, needsApproval }) => (needsApproval ? [] : PREFIX + name)),
    agents: Object.fromEntries(
      script.subAgents.map(({ name, instructions }) => [name, { description: name, prompt: instructions }]),
    ),
  };
  const servers = () => ({ shop: createSdkMcpServer({ name: 'shop', tools }) });
  const handlerWith = (more) => turnHandler({ ...options, mcpServers: servers(), ...more });

  return {
    handler: handlerWith(),

    withoutBaton() {
      let resume;
      return async (prompt, decide) => {
        async function canUseTool(name, input) {
          const answer = await decide({ name, input });
          return answer === 'approve' ? { behavior: 'allow' } : { behavior: 'deny', message: answer.reason };
        }
        let result;
        for await (const message of query({
          prompt,
          options: { ...options, mcpServers: servers(), canUseTool, resume },
        }))
          if (message.type === 'result') ({ result, session_id: resume } = message);
        return result;
      };
    },

    unfenced: [
      () => handlerWith({ extraArgs: { bare: null } }),
      () => handlerWith({ env: { ...options.env, CLAUDE_CODE_SIMPLE: '1' } }),
      () => handlerWith({ settings: { env: { CLAUDE_CODE_SIMPLE: 'true' } } }),
      () => handlerWith({ settings: '{ "env": { "CLAUDE_CODE_SIMPLE": "1" } }' }),
    ],
  };
}
