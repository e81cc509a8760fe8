import { once } from 'node:events';
import { serve } from './agent.mjs';
import { joinCrowd } from './crowd.mjs';
import { runErrands } from './errands.mjs';
import { join, POOL, seat } from './seat.mjs';

const baton = await join();
const server = baton.serve({ pool: POOL, tenants: 'all', ttlMs: seat.ttlMs, maxAttempts: seat.maxAttempts }, serve);
process.once('SIGTERM', async () => {
  await server.close({ graceMs: 100 });
  await baton.close();
  process.exit(0);
});
// The clock comes again if the run is cut short.
process.on('message', (clock) => Object.assign(seat, clock));
const started = once(process, 'message');
process.send('ready');
await started;
await Promise.all([joinCrowd(baton), joinCrowd(baton), runErrands(baton)]);
process.send('quiet');
