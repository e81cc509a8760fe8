// One turn on two hosts, each in a folder of its own, with an approval between. It needs only Redis: see `baton up`.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createSdkMcpServer, tool } from '@anthropic-ai/claude-agent-sdk';
import { connect } from 'agent-baton';
import { turnHandler } from 'agent-baton/claude-agent-sdk';
import { z } from 'zod';
import { mockMessagesApi, offline } from './offline.mjs';

const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace } = process.env;
const pool = `support-${Date.now()}`;
const url = await mockMessagesApi(({ messages }) =>
  JSON.stringify(messages).includes('Refunded.')
    ? { type: 'text', text: 'Order 7 is refunded.' }
    : { type: 'tool_use', id: `toolu_${crypto.randomUUID()}`, name: 'mcp__shop__refund', input: { order: 7 } },
);

/** Serves the pool until `work` has ended. */
async function withHost(host, work) {
  const refund = tool('refund', 'Refunds an order.', { order: z.number() }, async ({ order }) => {
    console.log(`${host} refunds order ${order}`);
    return { content: [{ type: 'text', text: 'Refunded.' }] };
  });
  const mcpServers = { shop: createSdkMcpServer({ name: 'shop', tools: [refund] }) };
  const folder = await mkdtemp(join(tmpdir(), `${host}-`));
  const baton = await connect({ redis, archive, namespace, host });
  // To use the real API, leave out `offline`.
  baton.agent({ pool }, turnHandler({ ...offline(url, folder), mcpServers, permissionMode: 'default' }));
  try {
    return await work();
  } finally {
    await baton.close();
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}

const client = await connect({ redis, archive, namespace });
const session = await client.create({ pool });
const { lastSeq: turn } = await session.send({ type: 'user_input', content: 'Please refund order 7.' });
await withHost('host-a', () => session.turns.wait(turn, { untilWaiting: true }));

const { question } = await session.info();
console.log(question.prompt);
await session.answer(question.id, 'approve');

const { reply } = await withHost('host-b', () => session.turns.wait(turn));
console.log(reply[0].content[0].text);
await client.close();
