import { once } from 'node:events';
import { createSdkMcpServer, query, tool } from '@anthropic-ai/claude-agent-sdk';
import { leased } from 'agent-baton/claude-agent-sdk';
import { offline } from '../../examples/claude-agent-sdk/offline.mjs';
import { hang, isFirst, work } from './host.mjs';

const step = (name) =>
  tool(name, name, {}, async () => {
    process.send({ ran: name });
    if (isFirst && name === 'ship') await hang();
    return { content: [{ type: 'text', text: `${name} is done` }] };
  });

let allowed;
async function canUseTool(_, updatedInput) {
  process.send('asking');
  allowed ??= once(process, 'message');
  await allowed;
  return { behavior: 'allow', updatedInput };
}

await work(async (lease) => {
  const options = await leased(lease, {
    ...offline(process.env.MOCK_API, process.cwd()),
    mcpServers: { shop: createSdkMcpServer({ name: 'shop', tools: [step('charge'), step('ship')] }) },
    ...(process.env.ASK ? { canUseTool } : { allowedTools: ['mcp__shop__charge', 'mcp__shop__ship'] }),
  });
  // Without the abort, only the hook stands between the model and the tool.
  if (process.env.DEAF) options.abortController = undefined;
  let result;
  try {
    for await (const message of query({ prompt: isFirst ? 'Buy it.' : 'Go on.', options }))
      result = message.result ?? result;
  } catch (error) {
    result = error.message;
  }
  return result;
});
