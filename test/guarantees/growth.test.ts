import { expect, test } from 'vitest';
import { workOnce } from '../../workers/index.js';
import { linesIn, note, range, segmentsOf } from '../core/shorthand.js';
import { useRig } from './rig.js';

// Redis serves nobody else while a script runs, so its work must follow the size of what was asked.
const rig = useRig();

test('a batch that names 10,000 tools is stored, and the summary keeps 1,000 of the names', async () => {
  const session = await (await rig()).baton.create();
  const lease = await session.acquire();
  await lease.append(range(10_000).map((n) => ({ type: 'tool_use', id: `call-${n}`, name: `tool-${n}` })));
  await lease.append({ type: 'tool_use', id: 'again', name: 'tool-0' });
  const { toolCallCount, toolBreakdown } = (await session.info()).summary;
  expect(toolCallCount).toBe(10_001);
  expect(Object.keys(toolBreakdown)).toHaveLength(1_001);
  expect(toolBreakdown).toMatchObject({ 'tool-0': 2, 'tool-999': 1, unknown: 9_000 });
});

test.each([
  ['live', {}],
  ['cold', { coldAfterMs: 0 }],
])('deleting a %s tree reads each record a few times, and not once for each other', async (state, retention) => {
  const { baton, node } = await rig();
  await baton.project().configure({ retention });
  const root = await baton.create();
  const lease = await root.acquire();
  const CHILDREN = 40;
  for (const n of range(CHILDREN)) {
    await using child = await (await lease.spawn({ name: `child-${n}` })).acquire();
    await using grandchild = await (await child.spawn({ name: 'helper' })).acquire();
    await grandchild.report();
    await child.report();
  }
  await lease.release();
  await workOnce(baton);
  const { sessions } = await baton.list({ limit: 100 });
  expect(sessions.map(({ cold }) => cold)).toEqual(Array(2 * CHILDREN + 1).fill(state === 'cold'));

  const redis = node.client();
  await redis.config('RESETSTAT');
  await root.delete();
  const reads = Number(/cmdstat_hmget:calls=(\d+)/.exec(await redis.info('commandstats'))[1]);
  expect(reads).toBeLessThan(8 * sessions.length);
  expect((await baton.list()).sessions).toEqual([]);
});

test('large events behind many small ones leave Redis a few at a time', async () => {
  const { baton, archive } = await rig();
  const lease = await (await baton.create({ id: 's' })).acquire();
  for (const n of range(600)) await lease.append(note(n));
  const filler = 'x'.repeat(256 * 1024);
  for (const n of range(80)) await lease.append({ ...note(n), filler });
  await workOnce(baton, { only: ['archiver'] });
  const largeInEach = segmentsOf(archive, 's').map((file) =>
    linesIn(file).filter((line) => line.length > filler.length),
  );
  expect(largeInEach.flat()).toHaveLength(80);
  expect(Math.max(...largeInEach.map(({ length }) => length))).toBeLessThanOrEqual(48);
});
