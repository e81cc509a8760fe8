import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { forkFixture } from '../support/processes.js';
import { scratchFolder } from '../support/servers.js';

const root = fileURLToPath(new URL('../../', import.meta.url));
const guide = readFileSync(join(root, 'docs/guides/testing.md'), 'utf8');
const blocks = (language: string) =>
  [...guide.matchAll(/```(\w+)\n(.*?)```/gs)].flatMap(([, its, text]) => (its === language ? text : [])).join('\n');

async function run(code: string, ...execArgv: string[]) {
  const cwd = scratchFolder();
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(root, join(cwd, 'node_modules/agent-baton'));
  writeFileSync(join(cwd, 'guide.test.mjs'), code);
  const tests = forkFixture(join(cwd, 'guide.test.mjs'), { cwd, execArgv: ['--test-reporter=tap', ...execArgv] });
  return { code: (await tests.exited).code, output: tests.output().replace(/^ +/gm, '') };
}

test("the testing guide's samples pass", async () => {
  expect(await run(blocks('js'))).toEqual({ code: 0, output: expect.stringContaining('# pass 3\n') });
});

test('without `repeatable`, its crash test fails with the words that it shows', async () => {
  const failed = await run(blocks('js').replace(', { repeatable: true }', ''), '--test-name-pattern=host dies');
  expect(failed).toEqual({ code: 1, output: expect.stringContaining(blocks('text')) });
});
