import { expect, test } from 'vitest';
import { noting } from '../features/pools/support.js';
import { startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';
import { needRelease, oldProcess } from './release.js';
import { placeOf } from './support.js';

test('what waited for a pool in format 1 is served, and leaves no offer behind', async (context) => {
  await needRelease(context);
  const server = await startStandalone();
  const { options, open } = placeOf(server.url);
  const host = await oldProcess(options);
  await host.run(async ({ baton }) => {
    for (const id of ['orphan', 'waiting']) {
      const session = await baton.create({ id, pool: 'work' });
      if (id === 'orphan') await session.acquire({ onBehalfOf: 'mortal', ttlMs: 2_000 });
      await session.send({ type: 'user_input', content: id });
    }
    await baton.close();
  });

  const { baton } = await open();
  await baton.pool('work').configure({ maxRunning: 1 });
  const served: string[] = [];
  const serving = baton.serve({ pool: 'work', tenants: 'all' }, noting(served));
  await until(() => served.length === 2);
  await serving.close();
  const redis = server.client();
  const indexes = await redis.keys('*:index');
  const left = indexes.map(async (key) =>
    (await redis.type(key)) === 'zset' ? redis.zrangebylex(key, '[O ', '(O!') : [],
  );
  expect([served.sort(), (await Promise.all(left)).flat()]).toEqual([['orphan', 'waiting'], []]);
});
