// One conversation on two hosts, each in a folder of its own. It needs only Redis: see `baton up`.
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { query } from '@anthropic-ai/claude-agent-sdk';
import { connect } from 'agent-baton';
import { leased } from 'agent-baton/claude-agent-sdk';
import { mockMessagesApi, offline } from './offline.mjs';

const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace } = process.env;
const id = `order-${Date.now()}`;
const url = await mockMessagesApi(({ messages }) => ({
  type: 'text',
  text: `This is about ${/order \d+/.exec(JSON.stringify(messages))?.[0] ?? 'nothing'}.`,
}));

async function runOn(host, prompt) {
  const baton = await connect({ redis, archive, namespace, host });
  const folder = await mkdtemp(join(tmpdir(), `${host}-`));
  try {
    const session = await baton.open({ id });
    const lease = await session.acquire({ waitMs: 30_000 });
    // To use the real API, pass your own options in place of `offline`.
    for await (const message of query({ prompt, options: await leased(lease, offline(url, folder)) })) {
      if (message.type === 'result') console.log(`${host}: ${message.result}`);
    }
    await lease.release();
  } finally {
    await baton.close();
    await rm(folder, { recursive: true, force: true, maxRetries: 3 });
  }
}

await runOn('host-a', 'Where is order 7?');
await runOn('host-b', 'What were we talking about?');
