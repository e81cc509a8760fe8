import { readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { deploy } from '../../support/deployment.js';
import { scratchFolder } from '../../support/servers.js';
import { at, mortal, outline, refusal, says, TEMPERATURES, user } from './support.js';

const filesIn = (folder) =>
  Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), 'utf8')]));

/** Three prompts. Each changes `main.txt`, makes a file of its own and sets a value. */
async function threePrompts(lease) {
  const folder = scratchFolder();
  for (const n of [0, 1, 2]) {
    await lease.append(user(`prompt ${n}`));
    await lease.checkpoint({ preview: `prompt ${n}` });
    const files = [
      { path: 'main.txt', action: 'modified', before: `v${n}`, after: `v${n + 1}` },
      { path: `new${n}.txt`, action: 'created', after: 'new' },
    ];
    for (const { path, after } of files) writeFileSync(join(folder, path), after);
    await lease.append([says(`reply ${n}`), { type: 'file_snapshot', promptIndex: n, files }], { values: { n } });
  }
  return folder;
}

describe.each(TEMPERATURES)('a %s session', (temperature) => {
  it('rewinds messages, values and the files of every later prompt, after a dry run that changes nothing', async () => {
    const deployment = await deploy();
    const first = await (await deployment.baton.create({ id: 's' })).acquire();
    const folder = await threePrompts(first);
    await first.release();

    const session = (await at(temperature, deployment, 's')).session('s');
    expect(await session.checkpoints()).toMatchObject(
      [0, 1, 2].map((index) => ({ index, preview: `prompt ${index}`, fileCount: 2 })),
    );
    const lease = await session.acquire();
    const before = [filesIn(folder), await session.info()];
    const planned = await lease.rewind({ to: 1, folder, dryRun: true });
    expect([filesIn(folder), await session.info()]).toEqual(before);

    expect(await lease.rewind({ to: 1, folder })).toEqual(planned);
    expect(filesIn(folder)).toEqual({ 'main.txt': 'v1', 'new0.txt': 'new' });
    expect(await outline(session)).toEqual(['prompt 0', 'reply 0', 'prompt 1']);
    expect(await session.values()).toEqual({ n: 0 });
    expect(await refusal(lease.rewind({ to: 2 }))).toMatchObject({ code: 'NOT_FOUND' });
    expect(await lease.checkpoint()).toMatchObject({ index: 3 });

    await lease.rewind({ to: 'start', folder });
    expect([filesIn(folder), await outline(session), await session.values()]).toEqual([{ 'main.txt': 'v0' }, [], {}]);
  });

  it('forks at a checkpoint, and the fork outlives it', async () => {
    const deployment = await deploy();
    const first = await (await deployment.baton.create({ id: 's' })).acquire();
    await first.step('once', () => 'done');
    await threePrompts(first);
    await first.release();

    const session = (await at(temperature, deployment, 's')).session('s');
    const fork = await session.fork({ at: { checkpoint: 1 } });
    await session.delete();
    expect(await outline(fork)).toEqual(['prompt 0', 'reply 0', 'prompt 1']);
    expect(await fork.values()).toEqual({ n: 0 });
    expect(await (await fork.acquire()).step('once', () => 'again')).toBe('done');
  });
});

it('goes back no further when a rewind by prompts is retried with its key', async () => {
  const { baton } = await deploy();
  const lease = await (await baton.create()).acquire();
  const options = { prompts: 1, folder: await threePrompts(lease), idempotencyKey: 'undo-1' };
  const answer = await lease.rewind(options);
  expect(await lease.rewind(options)).toEqual(answer);
  expect(filesIn(options.folder)).toEqual({ 'main.txt': 'v2', 'new0.txt': 'new', 'new1.txt': 'new' });
  expect(await lease.rewind({ ...options, idempotencyKey: 'undo-2' })).toMatchObject({ toPromptIndex: 1 });
});

it('leaves alone what someone has changed since, and whatever lies outside the folder', async () => {
  const { baton } = await deploy();
  const lease = await (await baton.create()).acquire();
  const [folder, outside] = [await threePrompts(lease), scratchFolder()];
  writeFileSync(join(outside, 'theirs'), 'theirs');
  writeFileSync(join(folder, 'main.txt'), 'edited by hand');
  symlinkSync(outside, join(folder, 'link'));
  const paths = ['link/theirs', join(outside, 'theirs')];
  const files = paths.map((path) => ({ path, action: 'created', after: 'theirs' }));
  await lease.append({ type: 'file_snapshot', promptIndex: 2, files });

  const { revertedFiles, errors } = await lease.rewind({ prompts: 1, folder });
  expect(revertedFiles).toEqual(['new2.txt']);
  expect(errors.map(({ path }) => path).sort()).toEqual([...paths, 'main.txt'].sort());
  expect([filesIn(outside), readFileSync(join(folder, 'main.txt'), 'utf8')]).toEqual([
    { theirs: 'theirs' },
    'edited by hand',
  ]);
});

it('touches no file under a lease that was taken over', async () => {
  const { baton } = await deploy();
  const { lease, die } = await mortal(await baton.create());
  const folder = await threePrompts(lease);
  const before = filesIn(folder);
  await die();
  await lease.session.acquire();
  expect(await refusal(lease.rewind({ to: 'start', folder }))).toMatchObject({ code: 'LEASE_LOST' });
  expect(filesIn(folder)).toEqual(before);
});

it('gives racing checkpoints different indexes', async () => {
  const { baton } = await deploy();
  const lease = await (await baton.create()).acquire();
  const made = await Promise.all([lease.checkpoint(), lease.checkpoint(), lease.checkpoint()]);
  expect(made.map(({ index }) => index)).toEqual([0, 1, 2]);
});

it('makes one checkpoint for one key, and never reuses an index', async () => {
  const { baton } = await deploy();
  const lease = await (await baton.create()).acquire();
  const first = await lease.checkpoint({ idempotencyKey: 'k' });
  await lease.checkpoint();
  expect(await lease.checkpoint({ idempotencyKey: 'k' })).toEqual(first);
  await lease.rewind({ to: first.index });
  expect(await lease.checkpoint()).toMatchObject({ index: 2 });
});

it('gives a fork the messages of its source, though input waited for its turn', async () => {
  const { baton } = await deploy();
  const session = await baton.create();
  const lease = await session.acquire();
  const sent = [await session.send(user('a')), await session.send(user('b')), await session.send(user('c'))];
  await lease.append(says('to a'), { ack: sent[0].lastSeq });
  await lease.plan.write({ markdown: '# B' }, { events: says('to b'), ack: sent[1].lastSeq });
  expect(await outline(session)).toEqual(['a', 'to a', 'b', 'to b', 'c']);
  expect(await outline(await session.fork())).toEqual(await outline(session));

  await session.send(user('d'));
  await lease.append({ type: 'compaction', messages: [{ role: 'user', content: 'a to d' }] });
  await lease.append(says('to c'), { ack: sent[2].lastSeq });
  expect(await outline(await session.fork())).toEqual(['a to d', 'to c']);
});
