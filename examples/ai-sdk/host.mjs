import { connect } from 'agent-baton';
import { turnHandler } from 'agent-baton/ai-sdk';
import { ToolLoopAgent, tool } from 'ai';
import { z } from 'zod';
import { model } from './model.mjs';

const agent = new ToolLoopAgent({
  model,
  instructions: 'You help the customers of a shop.',
  tools: {
    refund: tool({
      description: 'Refunds an order.',
      inputSchema: z.object({ order: z.number() }),
      needsApproval: true,
      execute({ order }) {
        console.log(`Refunding order ${order}`);
        return `Order ${order} is refunded.`;
      },
    }),
  },
});

const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace } = process.env;
const baton = await connect({ redis, archive, namespace });
// With a short lease, another host takes over soon after this one is killed.
baton.agent({ pool: 'chat', ttlMs: 3_000 }, turnHandler(agent));
console.log(`Host ${process.pid} is serving`);
