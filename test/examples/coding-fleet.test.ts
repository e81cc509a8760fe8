import { join } from 'node:path';
import { expect, test } from 'vitest';
import { git, refs } from '../features/workspaces/hosts.js';
import { scratchFolder } from '../support/cleanup.js';
import { collect, deploy } from '../support/deployment.js';
import { forkFixture } from '../support/processes.js';

test('the work of three hosts reaches main, through a kill and a restart of them all', {
  timeout: 120_000,
}, async () => {
  const { baton, env } = await deploy();
  const remote = join(scratchFolder(), 'remote.git');
  const example = forkFixture(new URL('../../examples/coding-fleet/main.mjs', import.meta.url), {
    env,
    args: ['--keep', remote],
  });
  expect((await example.exited).code, example.output()).toBe(0);

  expect(refs(remote)).toEqual(['refs/heads/main']);
  expect(git(remote, 'ls-tree', '-r', '--name-only', 'main')).toBe('README.md\ncheck.mjs\nexcerpt.mjs\nslugify.mjs');
  expect(git(remote, 'show', 'main:README.md')).toBe(
    '# Blog tools\n\n## Links\n\nslugify(text)\n\nFor addresses.\n\n## Previews\n\nexcerpt(text, words)\n\nFor the front page.',
  );
  expect(git(remote, 'log', '--format=%s', 'main')).not.toContain('Baton:');
  expect(example.output()).toContain('has swept away');
  expect(example.output()).toMatch(/Every host has stopped(.*serves){3}.*baton answer blog-tools approve/s);

  const hostsOf = async (id: string) => {
    const records = await collect(baton.session(id).read({ types: ['baton.acquired'] }));
    return [...new Set(records.map(({ event }) => event.host))].sort();
  };
  expect(await hostsOf('blog-tools')).toEqual(['host-1', 'host-3']);
  expect(await hostsOf('blog-tools~slugify')).toEqual(['host-2', 'host-3']);
  const audit = await collect(baton.session('blog-tools').audit());
  expect(audit.filter(({ kind }) => kind === 'answered').map(({ answer }) => answer)).toEqual(['confirm', 'approve']);
  expect(await collect(baton.session('blog-tools~slugify').audit())).toContainEqual(
    expect.objectContaining({ kind: 'acquired', reason: 'takeover' }),
  );
  expect(await baton.session('blog-tools').coder()).toMatchObject({ resultBranch: 'main', checks: [{ passed: true }] });
});
