// A host that saves some work, does more, and waits to be killed.
import { writeFileSync } from 'node:fs';
import { connect } from 'agent-baton';

const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace } = process.env;
const baton = await connect({ redis, archive, namespace });
const lease = await baton.session('s').acquire({ ttlMs: 2_000 });
const workspace = await lease.workspace({ repository: process.argv[2] });
writeFileSync(`${workspace.path}/work.txt`, 'saved');
await workspace.save();
writeFileSync(`${workspace.path}/work.txt`, 'not saved');
process.send({ type: 'working', path: workspace.path });
