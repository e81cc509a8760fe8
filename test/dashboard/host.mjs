// Holds a session with a short lease until it is killed.
import { connect } from 'agent-baton';

const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace } = process.env;
const baton = await connect({ redis, archive, namespace, host: 'doomed' });
const lease = await baton.session(process.argv[2]).acquire({ pool: 'agents', ttlMs: 2_000 });
await lease.append({ type: 'llm_response', content: 'Last words' });
process.send('holding');
