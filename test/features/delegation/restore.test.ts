import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import {
  at,
  calls,
  childrenOf,
  deployRoot,
  FILE,
  finish,
  inputOf,
  portrait,
  refusal,
  restored,
  result,
  statusOf,
  user,
  work,
} from './support.js';

/** Leaves a session of the tree in each state that one can be in. */
async function busyTree({ root, lease }) {
  await root.send([user('seen'), user('unseen')]);
  await lease.checkpoint({ preview: 'start' });
  await lease.run(() => lease.append([calls('a', 'b'), result('a')], { ack: 3, values: { plan: [1] } }));
  await lease.step('once', () => 'done');
  await lease.transition('contract_proposed');
  await root.annotate({ seq: 3, text: 'note', author: 'bob' });
  await root.answer((await lease.ask('First?')).id, { yes: true });
  const { children } = await lease.broadcast({ to: [{ actor: 'bob' }, { actor: 'cy' }], input: user('review') });

  const spawn = (name, options = {}) => lease.spawn({ name, input: user(name), ...options });
  await (await finish(await spawn('archived'), { deliverables: [FILE] })).archive();
  await finish(await spawn('intervention', { intervenes: { session: 'root~archived', index: 0 } }));
  await finish(await spawn('unmerged', { completion: 'merge_back' }));
  await spawn('pending', { pool: 'p' });
  const asking = await (await spawn('asking')).acquire();
  const cancelled = await asking.spawn({ name: 'cancelled' });
  await cancelled.append({ type: 'in_flight_start', context: 'left open' });
  await cancelled.cancel({ reason: 'No.' });
  await asking.ask({ id: 'q', prompt: 'Second?', choices: ['a'], timeoutMs: 3_600_000 });
  const sealed = await (await spawn('sealed')).acquire();
  await sealed.ask('Never answered');
  await sealed.report();
  await Promise.all([lease, asking, sealed].map((each) => each.release()));
  return children;
}

it.each(['cold', 'restored'])('a %s tree is as it was, and work in it goes on', async (temperature) => {
  const deployment = await deployRoot({ lifecycle: 'coder' });
  const reviewers = await busyTree(deployment);
  const portraits = async (baton) => {
    const ids = (await baton.list()).sessions.map(({ id }) => id);
    const offers = (await baton.offers()).map(({ session, target }) => [session, target]);
    return { ids, offers, sessions: await Promise.all(ids.map((id) => portrait(baton.session(id)))) };
  };
  const before = await portraits(deployment.baton);
  expect(before.ids).toHaveLength(10);

  const baton = await at(temperature, deployment, 'root~archived', 'root~asking~cancelled', ...reviewers);
  expect(await portraits(baton)).toEqual(before);
  const root = baton.session('root');
  expect(await (await root.acquire()).step('once', () => 'again')).toBe('done');
  await finish(baton.session(reviewers[0]));
  expect(await statusOf(root)).toBe('awaiting_merge');
  await baton.session('root~asking').answer('q', 'a');
  await root.cancel();
  const finished = (await inputOf(root)).flatMap(({ child }) => child ?? []);
  expect([finished.sort(), await statusOf(root)]).toEqual([(await childrenOf(root)).sort(), 'idle']);
});

// Sessions reach the archive one by one, so Redis can be lost when a parent is ahead of its child, or behind.
const segmentsIn = (archive) => readdirSync(archive, { recursive: true }).filter((path) => path.endsWith('.jsonl'));

async function restoredWithout(deployment, folder, change) {
  const { archive, baton } = deployment;
  const earlier = segmentsIn(archive);
  await change();
  await work(baton, ['archiver']);
  const lost = segmentsIn(archive).filter((path) => !earlier.includes(path) && path.includes(`/${folder}.`));
  expect(lost).not.toEqual([]);
  for (const path of lost) rmSync(join(archive, path));
  return restored(deployment);
}

it.each(['root', 'root_c'])('a report arrives once when the archive lacks the end of %s', async (folder) => {
  const deployment = await deployRoot();
  const child = await deployment.lease.spawn({ name: 'c' });
  await work(deployment.baton, ['archiver']);
  const baton = await restoredWithout(deployment, folder, () => finish(child));
  await finish(baton.session(child.id));
  expect(await inputOf(baton.session('root'))).toMatchObject([{ child: child.id, status: 'idle' }]);
});

it('a report arrives once when the parent has to repeat its spawn', async () => {
  const deployment = await deployRoot();
  await work(deployment.baton, ['archiver']);
  const baton = await restoredWithout(deployment, 'root', () => deployment.lease.spawn({ name: 'c' }));
  await finish(baton.session('root~c'));
  await (await baton.session('root').acquire()).spawn({ name: 'c' });
  expect(await inputOf(baton.session('root'))).toMatchObject([{ child: 'root~c', status: 'idle' }]);
});

it('a parent does not wait for a child that was lost', async () => {
  const deployment = await deployRoot();
  const baton = await restoredWithout(deployment, 'root_c', () => deployment.lease.spawn({ name: 'c' }));
  expect(await inputOf(baton.session('root'))).toMatchObject([{ child: 'root~c', status: 'failed' }]);
});

it('a child whose parent was lost can still finish, and be deleted', async () => {
  const deployment = await deployRoot();
  const baton = await restoredWithout(deployment, 'root', () => deployment.lease.spawn({ name: 'c' }));
  const child = await finish(baton.session('root~c'), { narrative: 'done' });
  expect(await child.report()).toMatchObject({ narrative: 'done' });
  await child.delete();
  expect(await refusal(child.info())).toMatchObject({ code: 'NOT_FOUND' });
});
