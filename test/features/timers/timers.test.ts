import { expect, test } from 'vitest';
import { workOnce } from '../../../workers/index.js';
import { input, note, range, refusal } from '../../core/shorthand.js';
import { collect, deploy } from '../../support/deployment.js';
import { until } from '../../support/until.js';

test('a timer wakes its pool with no worker: once, in order and never early, with hosts racing', async () => {
  const { baton, join } = await deploy();
  const session = await baton.create();
  const got = [];
  for (const host of [baton, await join()]) host.agent({ pool: 'chat' }, (turn) => void got.push(turn.input.content));
  const set = (name, when) => session.timers.set(name, input(name), { pool: 'chat', ...when });
  await set('second', { afterMs: 1e7 });
  const times = {
    first: await set('first', { afterMs: 300 }),
    second: await set('second', { at: new Date(Date.now() + 600) }),
  };
  await until(() => got.length === 2);
  const records = await collect(session.read({ types: ['user_input'] }));
  expect(records.map(({ from }) => from.timer)).toEqual(got);
  expect(got).toEqual(['first', 'second']);
  for (const { from, ts } of records) expect(ts >= times[from.timer].at).toBe(true);
  expect([await session.timers.list(), (await session.info()).summary.title]).toEqual([[], 'first']);
});

test('timers are listed earliest first, and can be cleared', async () => {
  const session = await (await deploy()).baton.create();
  const late = await session.timers.set('a b/c', note(1), { afterMs: 2e7, pool: 'chat' });
  const soon = await session.timers.set('soon', note(2), { afterMs: 1e7 });
  expect(await session.timers.list()).toEqual([
    { name: 'soon', ...soon, event: note(2) },
    { name: 'a b/c', ...late, pool: 'chat', event: note(1) },
  ]);
  expect([await session.timers.clear('soon'), await session.timers.clear('soon')]).toEqual([
    { cleared: true },
    { cleared: false },
  ]);
});

test('it reaches the inbox of a holder, and without a pool the reaper fires it', async () => {
  const { baton } = await deploy();
  const session = await baton.create();
  await session.timers.set('t', note(1), { afterMs: 20 });
  await until(() => workOnce(baton, { only: ['reaper'] }).then(async () => (await session.info()).pendingInput));
  const lease = await session.acquire({ ttlMs: 3_000 });
  const inbox = lease.inbox({ follow: true });
  await inbox.next();
  await session.timers.set('t', note(2), { afterMs: 20 });
  expect((await inbox.next()).value.event).toEqual(note(2));
});

test('bad timers are refused', async () => {
  const session = await (await deploy()).baton.create();
  const codeOf = async (event, options) => (await refusal(session.timers.set('t', event, options))).code;
  for (const options of [{}, { afterMs: -1 }, { afterMs: 1, at: new Date() }, { at: new Date(Number.NaN) }]) {
    expect(await codeOf(note(1), options)).toBe('INVALID_INPUT');
  }
  expect(await codeOf({ type: 'llm_response', content: 'x' }, { afterMs: 1 })).toBe('INVALID_INPUT');
  expect(await codeOf(note('x'.repeat(70_000)), { afterMs: 1 })).toBe('TOO_LARGE');
  for (const n of range(1_000)) await session.timers.set(`${n}`, note(n), { afterMs: 1e7 });
  expect(await codeOf(note(1), { afterMs: 1e7 })).toBe('TOO_LARGE');
  await session.timers.set('0', note(0), { afterMs: 1e7 });
});
