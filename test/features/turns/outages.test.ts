import { renameSync } from 'node:fs';
import { expect, test } from 'vitest';
import { BatonError } from '../../../src/index.js';
import { workOnce } from '../../../workers/index.js';
import { deploy } from '../../support/deployment.js';
import { until } from '../../support/until.js';
import { input, note, POOL, withAgent } from './support.js';

const ONCE = { retry: { attempts: 1, initialMs: 1 } };

test.each(['handler', 'step'])("the archive's outage is no attempt of a %s that drops the cause", async (where) => {
  const { baton, archive } = await deploy();
  const session = await baton.create({ ...POOL, events: [input('earlier')] });
  await workOnce(baton);
  let failures = 0;
  baton.agent({ ...POOL, ...ONCE }, async (turn) => {
    const read = () =>
      turn.messages().then(
        ({ messages }) => note([messages[0].role, turn.attempt]),
        () => Promise.reject(new Error(`Could not read (${++failures}).`)),
      );
    return where === 'step' ? turn.step('read', read, { repeatable: true }) : read();
  });
  renameSync(archive, `${archive}.away`);
  const { lastSeq } = await session.send(input('a'));
  await until(() => failures > 0);
  renameSync(`${archive}.away`, archive);
  expect((await session.turns.wait(lastSeq)).reply).toEqual([note(['user', 1])]);
});

test.each([
  [2, 'completed', 4],
  [1, 'failed', 1],
])('an outage is no attempt of a step that may run again (attempts: %i)', async (attempts, status, runs) => {
  let calls = 0;
  const call = () => (++calls < 4 ? Promise.reject(new BatonError('UNAVAILABLE', 'Redis is away.')) : note(calls));
  const { session } = await withAgent((turn) => turn.step('write', call, { retry: { attempts, initialMs: 1 } }));
  expect([(await session.turns.request(input('a'))).status, calls]).toEqual([status, runs]);
});

test('a host that died in a turn that was then stopped costs the next turn no attempt', async () => {
  const { baton } = await deploy();
  const session = await baton.create(POOL);
  await session.send(input('a'));
  await baton.claimTurn({ ...POOL, onBehalfOf: 'dead', ttlMs: 500 });
  const { lastSeq } = await session.send(input('b'), { whenBusy: 'interrupt' });
  baton.agent({ ...POOL, ...ONCE }, (turn) => note(turn.attempt));
  expect((await session.turns.wait(lastSeq)).reply).toEqual([note(1)]);
});
