import { chmodSync, linkSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { expect, it } from 'vitest';
import { revertFiles } from '../../../src/features/history/revert-files.js';
import { scratchFolder } from '../../transcript/support.js';

function folderWith(files) {
  const folder = scratchFolder();
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return folder;
}

const filesIn = (folder) =>
  Object.fromEntries(
    readdirSync(folder, { recursive: true })
      .filter((name) => statSync(join(folder, name)).isFile())
      .map((name) => [name, readFileSync(join(folder, name), 'utf8')]),
  );
const created = (path, after) => ({ path, action: 'created', before: null, after });
const modified = (path, before, after) => ({ path, action: 'modified', before, after });
const deleted = (path, before) => ({ path, action: 'deleted', before, after: null });

it('undoes all changes newest first, after a dry run that agrees, and can run again', async () => {
  const now = { a: 'v3', '..new': 'n2' };
  const folder = folderWith(now);
  chmodSync(join(folder, 'a'), 0o775);
  const changes = [
    modified('a', 'v1', 'v2'),
    created('..new', 'n1'),
    modified('./a', 'v2', 'v3'),
    modified(join(folder, '..new'), 'n1', 'n2'),
    deleted('deep/gone', ''),
  ];
  const planned = await revertFiles(folder, changes, { dryRun: true });
  expect(planned).toEqual({ reverted: ['deep/gone', join(folder, '..new'), './a'], errors: [] });
  expect(filesIn(folder)).toEqual(now);
  for (const _ of [1, 2]) expect(await revertFiles(folder, changes)).toEqual(planned);
  expect(filesIn(folder)).toEqual({ a: 'v1', 'deep/gone': '' });
  expect(statSync(join(folder, 'a')).mode & 0o777).toBe(0o775);
});

it.each([
  ['edited since', [modified('a', 'old', 'new')], /changed since/],
  ['created and edited since', [created('a', 'new')], /changed since/],
  ['deleted and made again', [deleted('a', 'old')], /changed since/],
  ['edited between snapshots', [modified('a', 'old', 'new'), modified('a', 'edited', 'mine')], /between two/],
  ['whose snapshot lacks what was written', [modified('a', 'old', undefined)], /does not say/],
  ['whose snapshot was redacted', [modified('a', 'KEY=[REDACTED:env]', 'mine')], /redacted/],
])('leaves a file %s, unless forced', async (_, changes, reason) => {
  const folder = folderWith({ a: 'mine', b: 'new' });
  expect(await revertFiles(folder, [created('b', 'new'), ...changes])).toEqual({
    reverted: ['b'],
    errors: [{ path: 'a', reason: expect.stringMatching(reason) }],
  });
  expect(filesIn(folder)).toEqual({ a: 'mine' });
  expect((await revertFiles(folder, changes, { force: true })).errors).toEqual([]);
  expect(filesIn(folder).a).toBe(changes[0].before ?? undefined);
});

it('touches nothing outside the folder, even when forced', async () => {
  const outside = folderWith({ file: 'new' });
  const folder = scratchFolder();
  symlinkSync(outside, join(folder, 'door'));
  symlinkSync(join(outside, 'file'), join(folder, 'link'));
  symlinkSync(join(outside, 'absent'), join(folder, 'dangling'));
  linkSync(join(outside, 'file'), join(folder, 'hard'));
  const file = join(outside, 'file');
  const refused = [relative(folder, file), file, 'door/file', 'door/sub/file', 'link', 'dangling', '.', 'a\0b'];
  const changes = [...refused, 'hard'].map((path) => modified(path, 'old', 'new'));
  const { reverted, errors } = await revertFiles(folder, changes, { force: true });
  expect([reverted, errors.map((error) => error.path).reverse()]).toEqual([['hard'], refused]);
  expect(filesIn(outside)).toEqual({ file: 'new' });
});

it('never empties a file for want of its earlier content, nor deletes through a link', async () => {
  const folder = folderWith({ a: 'new' });
  symlinkSync('a', join(folder, 'link'));
  const { errors } = await revertFiles(folder, [modified('a', null, 'new'), created('link', 'new')], { force: true });
  expect(errors).toHaveLength(2);
  expect(filesIn(folder)).toEqual({ a: 'new', link: 'new' });
  await expect(revertFiles(join(folder, 'absent'), [])).rejects.toMatchObject({ code: 'INVALID_INPUT' });
});
