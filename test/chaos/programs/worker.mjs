import { startWorkers } from 'agent-baton/workers';
import { join } from './seat.mjs';

startWorkers(await join(), { flushMs: 300, everyMs: 2_000, compactAfterMs: 1_000 });
process.send('ready');
