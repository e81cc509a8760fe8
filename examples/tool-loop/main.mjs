import { connect } from 'agent-baton';
import { createAgent } from './agent.mjs';
import { model, tools } from './shop.mjs';

const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace } = process.env;
const baton = await connect({ redis, archive, namespace });

// A host. Start as many as you like, anywhere.
const server = baton.serve({ pool: 'support' }, createAgent({ model, tools }));

// A user, who could as well be in another process.
const session = await baton.create({ pool: 'support' });
await session.send({ type: 'user_input', content: 'Please refund order 1042.' });
for await (const _ of session.read({ follow: true, types: ['in_flight_end'] })) break;

for await (const piece of session.export('text')) process.stdout.write(piece);
await server.close();
await baton.close();
