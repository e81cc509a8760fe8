import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { Baton } from '../../../src/api/baton.js';
import { codeOf, range } from '../../core/shorthand.js';
import { collect, deploy } from '../../support/deployment.js';
import { forkFixture } from '../../support/processes.js';
import { scratchFolder } from '../../support/servers.js';
import { until } from '../../support/until.js';
import { at, outline, stuck, TEMPERATURES, user } from './support.js';

const maxBatchBytes = 20_000;
const valuesOf = (letter: string) => Object.fromEntries(range(12).map((n) => [`v${n}`, `${n}${letter.repeat(6_000)}`]));

async function setAll(lease, values) {
  for (const [name, value] of Object.entries(values)) await lease.set(name, value);
}

/** Its values at checkpoint 0, and since, are each several batches large. */
async function withLargeValues() {
  const deployment = await deploy({ maxBatchBytes });
  const session = await deployment.baton.create({ id: 's' });
  const lease = await session.acquire();
  await setAll(lease, valuesOf('a'));
  await lease.checkpoint();
  await lease.append(user('later'));
  await setAll(lease, valuesOf('b'));
  const { store } = Baton.runtimeOf(deployment.baton);
  const staged = async () => {
    const [{ fields }] = await store.inspectStored([store.keys.session('default', 's')], []);
    return Object.keys(fields).filter((field) => field.startsWith('staged:'));
  };
  return { deployment, session, lease, store, staged };
}

describe.each(TEMPERATURES)('a %s session and its fork', (temperature) => {
  it('have the values of the checkpoint, though no batch could hold them', async () => {
    const { deployment, lease, staged } = await withLargeValues();
    await lease.rewind({ to: 0 });
    expect(await staged()).toEqual([]);
    const { index } = await lease.checkpoint();
    await setAll(lease, { ...valuesOf('c'), extra: 1 });
    await lease.rewind({ to: index });
    await lease.release();

    const session = (await at(temperature, deployment, 's')).session('s');
    expect(await session.values()).toEqual(valuesOf('a'));
    expect(await (await session.fork()).values()).toEqual(valuesOf('a'));
  });

  it('have each step as it was at the checkpoint', async () => {
    const deployment = await deploy();
    const first = await (await deployment.baton.create({ id: 's' })).acquire();
    const refund = stuck();
    void first.step('interrupted', refund.fn);
    await refund.begun;
    await first.release();

    const lease = await first.session.acquire();
    await lease.step('finished', () => 'first');
    await lease.step('failed', () => Promise.reject(new Error('no'))).catch(() => undefined);
    const { index } = await lease.step('running', () => lease.checkpoint());
    for (const key of ['interrupted', 'failed', 'new']) await lease.step(key, () => 'later', { repeatable: true });
    await lease.rewind({ to: index });
    const second = await lease.checkpoint();
    await lease.step('interrupted', () => 'later', { repeatable: true });
    await lease.rewind({ to: second.index });
    await lease.release();

    const session = (await at(temperature, deployment, 's')).session('s');
    for (const each of [await session.fork(), session]) {
      expect((await each.recovery()).steps.map(({ key }) => key).sort()).toEqual(['interrupted', 'running']);
      const next = await each.acquire();
      const outcomes = ['interrupted', 'running', 'finished', 'failed', 'new'].map((key) =>
        next.step(key, () => 'ran').catch(({ code }) => code),
      );
      expect(await Promise.all(outcomes)).toEqual(['STEP_INTERRUPTED', 'STEP_INTERRUPTED', 'first', 'ran', 'ran']);
    }
  });
});

it('shows a fork at any seq of a rewind all of it or none', async () => {
  const { session, lease } = await withLargeValues();
  const { lastSeq: after } = await session.info();
  await lease.rewind({ to: 0 });
  let rewound = false;
  for (const { seq, event } of await collect(session.read({ after }))) {
    rewound ||= event.type === 'rewound';
    const fork = await session.fork({ at: seq });
    expect([await outline(fork), await fork.values()]).toEqual(
      rewound ? [[], valuesOf('a')] : [['later'], valuesOf('b')],
    );
  }
  expect(rewound).toBe(true);
});

it('changes nothing when its host is killed halfway, and the next rewind drops what was staged', async () => {
  const { deployment, session, lease, staged } = await withLargeValues();
  await lease.release();
  const program = new URL('rewind-and-die.mjs', import.meta.url);
  await forkFixture(program, { args: [`${maxBatchBytes}`], env: deployment.env }).exited;
  expect(await staged()).toHaveLength(2);
  for (const each of [session, (await at('restored', deployment)).session('s')])
    expect([await outline(each), await each.values()]).toEqual([['later'], valuesOf('b')]);

  await (await until(() => session.acquire())).rewind({ to: 'start' });
  expect([await staged(), await session.values()]).toEqual([[], {}]);
});

it('refuses a rewind whose staged values another has dropped', async () => {
  const { deployment, session, lease, store } = await withLargeValues();
  const { index } = await lease.checkpoint();
  const other = (await deployment.join()).session('s').lease(lease.token);
  const run = store.run.bind(store);
  store.run = (async (script, ref, request, options) => {
    if (options?.batch?.events.includes('"rewound"')) await other.rewind({ to: index });
    return run(script, ref, request, options);
  }) as typeof run;
  await expect(session.lease(lease.token).rewind({ to: 0 })).rejects.toThrow(/Another rewind/);
  expect(await session.values()).toEqual(valuesOf('b'));
});

it('puts no file back when even the names are too many for a batch', async () => {
  const { baton } = await deploy({ maxBatchBytes });
  const [lease, folder] = [await (await baton.create()).acquire(), scratchFolder()];
  await lease.checkpoint();
  for (const n of range(50)) await lease.set(`${n}`.padEnd(500, 'x'), n);
  writeFileSync(join(folder, 'a'), 'after');
  const files = [{ path: 'a', action: 'modified', before: 'before', after: 'after' }];
  await lease.append({ type: 'file_snapshot', promptIndex: 0, files });
  expect(await codeOf(lease.rewind({ to: 0, folder }))).toBe('TOO_LARGE');
  expect(readFileSync(join(folder, 'a'), 'utf8')).toBe('after');
});

it('redacts a staged value no further than when it was set', async () => {
  const { baton } = await deploy({ maxBatchBytes, redact: true });
  const lease = await (await baton.create()).acquire();
  const todos = [{ id: `ghp_${'a1B2'.repeat(9)}`, content: 'word '.repeat(3_000), status: 'pending' }];
  await lease.set('todos', todos);
  await lease.checkpoint();
  await lease.set('todos', []);
  await lease.rewind({ to: 0 });
  expect(await lease.session.get('todos')).toEqual(todos);
});
