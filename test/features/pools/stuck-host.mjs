// Takes what it can of a pool, and never finishes any of it.
import { connect } from 'agent-baton';

(await connect(JSON.parse(process.argv[2]))).serve(
  { pool: 'work', ttlMs: 1_500 },
  () => new Promise(() => process.send('holding')),
);
