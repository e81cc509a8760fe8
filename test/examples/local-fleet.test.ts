import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/cleanup.js';
import { forkFixture } from '../support/processes.js';

const examples = new URL('../../examples/', import.meta.url);

test('an example that is given no Redis starts one with `baton up`, and leaves nothing behind', async () => {
  const TMPDIR = scratchFolder();
  const example = forkFixture(new URL('plan-agent/main.mjs', examples), { env: { BATON_REDIS_URL: '', TMPDIR } });
  expect((await example.exited).code, example.output()).toBe(0);
  expect(example.output()).toContain('host-2: has finished the plan');
  expect(readdirSync(TMPDIR).filter((name) => name.startsWith('baton'))).toEqual([]);
});

test('no example names a file of the build', () => {
  const programs = (readdirSync(examples, { recursive: true }) as string[]).filter((file) => file.endsWith('.mjs'));
  expect(programs).toContain('local-fleet.mjs');
  expect(programs.filter((file) => readFileSync(new URL(file, examples), 'utf8').includes('dist/'))).toEqual([]);
});
