// Begins a rewind, and is killed when its second value has been staged.
import { connect } from 'agent-baton';

const baton = await connect({
  redis: process.env.BATON_REDIS_URL,
  archive: process.env.BATON_ARCHIVE,
  namespace: process.env.BATON_NAMESPACE,
  maxBatchBytes: Number(process.argv[2]),
});
const { store } = baton.constructor.runtimeOf(baton);
const run = store.run.bind(store);
let writes = 0;
store.run = async (script, ...rest) => {
  const answer = await run(script, ...rest);
  if (script === 'write' && ++writes === 2) process.kill(process.pid, 'SIGKILL');
  return answer;
};
await (await baton.session('s').acquire({ ttlMs: 1_000 })).rewind({ to: 0 });
