import { expect, test } from 'vitest';
import { startStandalone } from '../support/servers.js';
import { clientOf, serve } from './support.js';

test('a gateway is not ready while one partition awaits a restore, as after the loss of a shard', async () => {
  const redis = await startStandalone();
  const { url, another } = await serve({}, { redis: redis.url });
  const second = await another();
  expect((await clientOf(url)('GET', '/readyz')).status).toBe(200);
  const client = redis.client();
  const [key] = (await client.keys('*:ready')).sort();
  await client.del(key);
  // The first gateway keeps its answer for a second.
  expect((await clientOf(second.url)('GET', '/readyz')).status).toBe(503);
});
