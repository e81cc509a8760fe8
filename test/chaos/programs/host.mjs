import { once } from 'node:events';
import { serve } from './agent.mjs';
import { act } from './client.mjs';
import { join, POOL, seat } from './seat.mjs';

const CLIENTS = 2;

const baton = await join();
// Faults come so thick here that the usual five attempts would give up on healthy sessions.
const server = baton.serve({ pool: POOL, ttlMs: seat.ttlMs, maxAttempts: 1_000 }, serve);
process.once('SIGTERM', async () => {
  await server.close({ graceMs: 100 });
  await baton.close();
  process.exit(0);
});
const started = once(process, 'message');
process.send('ready');
Object.assign(seat, (await started)[0]);
await Promise.all(Array.from({ length: CLIENTS }, () => act(baton)));
process.send('quiet');
