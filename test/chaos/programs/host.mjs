import { once } from 'node:events';
import { serve } from './agent.mjs';
import { runConversations } from './conversations.mjs';
import { joinCrowd } from './crowd.mjs';
import { runErrands } from './errands.mjs';
import { runLimited } from './limited.mjs';
import { join, LIMITED_POOLS, POOL, seat, TURN_POOL } from './seat.mjs';
import { runTurn } from './turn-agent.mjs';

const baton = await join();
const terms = { tenants: 'all', ttlMs: seat.ttlMs, maxAttempts: seat.maxAttempts };
const servers = [POOL, ...LIMITED_POOLS].map((pool) => baton.serve({ pool, ...terms }, serve));
const retry = seat.maxAttempts && { attempts: seat.maxAttempts, initialMs: 50 };
const agent = baton.agent({ pool: TURN_POOL, tenants: 'all', ttlMs: seat.ttlMs, retry }, runTurn);
process.once('SIGTERM', async () => {
  await Promise.all([...servers, agent].map((each) => each.close({ graceMs: 100 })));
  await baton.close();
  process.exit(0);
});
// The clock comes again if the run is cut short.
process.on('message', (clock) => Object.assign(seat, clock));
const started = once(process, 'message');
process.send('ready');
await started;
await Promise.all([joinCrowd(baton), joinCrowd(baton), runErrands(baton), runConversations(baton), runLimited(baton)]);
process.send('quiet');
