// One of several processes that write to a project at once.
import { once } from 'node:events';
import { connect } from 'agent-baton';

const { BATON_REDIS_URL: redis, BATON_ARCHIVE: archive, BATON_NAMESPACE: namespace } = process.env;
const [name] = process.argv.slice(2);
const baton = await connect({ redis, archive, namespace });
const { memory, goal } = baton.project();
process.send('ready');
await once(process, 'message');

for (let n = 0; n < 25; n++) await memory.add(`Fact ${n} from ${name}`);
await memory.add({ text: 'All of us learned this', tags: [name] });
await goal.set('Remember everything');
await goal.attempt({ outcome: 'partial', tokens: 10 });
await baton.close();
process.disconnect();
