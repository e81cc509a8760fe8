import { connect } from 'agent-baton';
import { startAgent } from './agent.mjs';
import { createServer } from './server.mjs';
import { createShop, scriptedModel } from './stand-ins.mjs';

const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace, PORT = '3000' } = process.env;
const baton = await connect({ redis, archive, namespace });

// These two need not share a process, and each may run in many.
const agents = startAgent(baton, { model: scriptedModel, shop: createShop() });
const app = createServer(baton);
console.log(`Listening on ${await app.listen({ host: '127.0.0.1', port: Number(PORT) })}`);

process.once('SIGTERM', async () => {
  // Steps under way finish, and another host goes on from there.
  await Promise.all(agents.map((agent) => agent.close()));
  await baton.close();
  await app.close();
});
