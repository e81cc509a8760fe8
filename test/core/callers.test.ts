// An idempotency key belongs to one caller's one kind of write.
import { expect, test } from 'vitest';
import { collect, deploy, eventsOf } from '../support/deployment.js';
import { until } from '../support/until.js';
import { codeOf, input, note, range } from './shorthand.js';

const key = { idempotencyKey: 'job-7' };

test('a key does not give another host, or another process of its name, a live lease', async () => {
  const { join } = await deploy();
  const [first, namesake, other] = await Promise.all(['a', 'a', 'b'].map((host) => join({ host })));
  const session = await first.create({ id: 's' });
  const [lease, repeat] = await Promise.all([session.acquire(key), session.acquire(key)]);
  expect(repeat.signal).toBe(lease.signal);
  for (const baton of [namesake, other]) expect(await codeOf(baton.session('s').acquire(key))).toBe('LEASE_HELD');
  expect(await codeOf(session.acquire({ ...key, onBehalfOf: 'a' }))).toBe('LEASE_HELD');
});

test('two actors may use one key, and each may repeat it from any host', async () => {
  const { baton, join } = await deploy();
  const session = await baton.create({ id: 's' });
  for (const each of [session, (await join()).session('s')]) {
    for (const actor of ['ann', 'bo']) {
      await each.send(input(actor), { ...key, actor });
      await each.cancel({ ...key, actor });
      await each.annotate({ ...key, seq: 1, text: 'x', author: actor });
    }
  }
  expect(await eventsOf(session)).toEqual([input('ann'), input('bo')]);
  expect(await collect(session.read({ types: ['baton.cancelled'] }))).toHaveLength(2);
  expect(await session.annotations()).toHaveLength(2);

  await baton.create({ ...key, actor: 'ann' });
  expect(await codeOf(baton.create({ ...key, actor: 'bo' }))).toBe('ALREADY_EXISTS');
});

test('a repeat does not stand in for another operation', async () => {
  const { baton } = await deploy();
  const session = await baton.create({
    lifecycle: { name: 'l', initial: 'a', states: { a: ['b'], b: ['c'], c: ['a'] } },
  });
  const lease = await session.acquire();
  for (const state of ['b', 'c']) await lease.transition(state, key);
  expect((await session.info()).state).toBe('c');

  for (const id of ['one', 'two']) {
    await lease.ask({ ...key, id, prompt: 'Go?' });
    await session.answer(id, 'yes', key);
  }
  expect(await collect(session.read({ types: ['baton.answered'] }))).toHaveLength(2);

  await lease.checkpoint();
  await lease.append(input('undone'), key);
  await lease.rewind({ ...key, to: 0 });
  expect((await session.messages()).messages).toEqual([]);

  await baton.create({ ...key, id: 'copy', events: [note(1)] });
  expect(await codeOf(session.fork({ ...key, id: 'copy' }))).toBe('ALREADY_EXISTS');

  const { children } = await lease.broadcast({ ...key, to: [{ actor: 'ann' }, { actor: 'bo' }] });
  for (const id of children) await baton.session(id).cancel();
  expect(await lease.handoff({ ...key, to: { actor: 'cy' } })).toEqual({ ownerVersion: 2 });
});

test('a repeat does not hide the progress that follows it', async () => {
  const { baton } = await deploy();
  const session = await baton.create();
  await session.send(range(4).map(note), { pool: 'chat' });
  baton.serve({ pool: 'chat', maxAttempts: 2 }, async (lease) => {
    await lease.append({ type: 'system_prompt' }, key);
    for await (const { seq } of lease.inbox()) {
      await lease.ack(seq);
      throw new Error('flaky');
    }
  });
  const info = await until(() => session.info().then((info) => (info.failure || !info.pendingInput) && info));
  expect(info.failure).toBeUndefined();
});
