// Within a format, a newer process may have added a field or a kind of index entry.
import { expect, test } from 'vitest';
import { workOnce } from '../../workers/index.js';
import { deploy } from '../support/deployment.js';
import { startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';

const ENTRY = 'Z default 0000000000007 chat';
const FIELDS = { mood: 'calm', 'timer:nap': '7' };

test('unknown fields and index entries outlast every transition, and go with their session', async () => {
  const server = await startStandalone();
  const redis = server.client();
  const { baton } = await deploy({ redis: server.url });
  const session = await baton.create({ id: 'chat' });
  const [record] = await redis.keys('*:s:default/chat');
  const index = record.replace('s:default/chat', 'index');
  await redis.hset(record, { ...FIELDS, entries: `${await redis.hget(record, 'entries')}\n${ENTRY}` });
  await redis.zadd(index, 0, ENTRY);

  const expectKept = async (after: string) => {
    expect(await redis.hgetall(record), after).toMatchObject(FIELDS);
    expect(await redis.zscore(index, ENTRY), after).toBe('0');
  };
  await session.send({ type: 'user_input', content: 'hi' });
  await expectKept('a write');
  const lease = await session.acquire({ ttlMs: 3_000 });
  await lease.append({ type: 'note' }, { ack: 2 });
  const granted = await redis.hget(record, 'leaseUntil');
  await until(async () => (await redis.hget(record, 'leaseUntil')) !== granted);
  await expectKept('an append and a renewal');
  await lease.release();
  await workOnce(baton);
  await expectKept('archiving');

  await baton.project().configure({ retention: { coldAfterMs: 0 } });
  await until(() => workOnce(baton).then(async () => (await session.info()).cold));
  expect([await redis.exists(record), await redis.zscore(index, ENTRY)]).toEqual([0, '0']);
  await session.append({ type: 'note' });
  await expectKept('going cold and coming back');

  await until(() => workOnce(baton).then(async () => (await session.info()).cold));
  await session.delete();
  expect([await redis.exists(record), await redis.zscore(index, ENTRY)]).toEqual([0, null]);
});
