import { expect, onTestFinished, test } from 'vitest';
import { startWorkers } from '../../workers/index.js';
import { input, note, range } from '../core/shorthand.js';
import { collect, deploy, eventsOf } from '../support/deployment.js';
import { startCluster } from '../support/servers.js';
import { until } from '../support/until.js';
import { answerAs } from './rig.js';

test('on three masters, sessions with odd ids are written, handed off, followed, made cold and deleted', async () => {
  const cluster = await startCluster();
  const { baton, join } = await deploy({ redis: cluster.url });
  (await join()).serve({ pool: 'gpu' }, answerAs('gpu'));
  const ids = ['s', '{}', 'a}b{c', ...range(20).map((n) => `{same}${n}`)];
  const expected = (id: string) => [note(id), input('hi'), { type: 'answer', by: 'gpu' }];
  await Promise.all(
    ids.map(async (id) => {
      const session = await baton.create({ id });
      const answered = collect(session.read({ follow: true, types: ['answer'], limit: 1 }));
      const lease = await session.acquire();
      await lease.append(note(id));
      await session.send(input('hi'));
      expect(await lease.handoff({ to: { pool: 'gpu' } })).toEqual({ ownerVersion: 1 });
      await answered;
    }),
  );
  for (const node of cluster.nodes) expect((await node.client().keys('*}:s:*')).length).toBeGreaterThan(0);

  await baton.project().configure({ retention: { coldAfterMs: 0 } });
  const workers = startWorkers(baton, { everyMs: 100 });
  onTestFinished(() => workers.close());
  await until(async () => (await baton.list()).sessions.filter(({ cold }) => cold).length === ids.length, {
    intervalMs: 100,
  });
  await workers.close();
  for (const node of cluster.nodes) expect(await node.client().keys('*}:[sl]:default/[sa{]*')).toEqual([]);
  for (const id of ids) {
    expect(await eventsOf(baton.session(id))).toEqual(expected(id));
    await baton.session(id).delete();
  }
  expect(await baton.list()).toEqual({ sessions: [] });
});
