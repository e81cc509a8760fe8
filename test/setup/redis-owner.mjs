// Starts a Redis, reports it, and never stops it.
import { startRedis } from '../../dist/src/local-redis/index.js';

process.on('message', () => process.exit(0));
await startRedis({ log: (message) => process.send({ type: 'log', message }) }).then(
  ({ url, source }) => process.send({ type: 'started', url, source }),
  ({ code, message }) => process.send({ type: 'failed', code, message }),
);
