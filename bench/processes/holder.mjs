// Holds many sessions until it is killed.
import { connect } from 'agent-baton';

const { settings, ids, ttlMs } = JSON.parse(process.argv[2]);
const baton = await connect(settings);
await Promise.all(ids.map((id) => baton.session(id).acquire({ pool: 'fleet', ttlMs })));
process.send('ready');
