import { execFile } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/cleanup.js';
import { deploy } from '../support/deployment.js';

const MAIN = fileURLToPath(new URL('../../dist/src/cli/main.js', import.meta.url));

async function terminal() {
  const { baton, env } = await deploy();
  const cwd = scratchFolder();
  const run = (...args: string[]) =>
    new Promise<{ code: unknown; out: string; err: string }>((resolve) => {
      execFile(process.execPath, [MAIN, ...args], { cwd, env: { ...process.env, ...env } }, (error, out, err) =>
        resolve({ code: error?.code ?? 0, out, err }),
      );
    });
  return { baton, cwd, run };
}

test('baton plan shows a plan, and moves it through a folder and a file', async () => {
  const { baton, cwd, run } = await terminal();
  const [source, target] = [await baton.create({ id: 'a' }), await baton.create({ id: 'b', pool: 'p' })];
  const lease = await source.acquire();
  const markdown = '# Ship\n## Build\n## Test\nAll of it\n';
  await lease.plan.write({ markdown, state: { status: 'executing' }, cursor: { currentSectionId: 'test' } });
  await lease.plan.write({ markdown: `${markdown}## Tag\n` });
  await (await target.acquire()).release({ requeue: true });

  const [shown, held] = await Promise.all([
    run('plan', 'a'),
    run('plan', 'rm', 'a'),
    run('plan', 'export', 'a', 'out'),
    run('plan', 'export', 'a', 'one.md'),
  ]);
  expect(shown.out).toBe(
    '1 of 3 done (executing)\n[x] Build\n[>] Test\n[ ] Tag\n\nThe plan has changed since its cursor was written.\n\nResume at line 3:\n## Test\nAll of it\n',
  );
  expect(held).toMatchObject({ code: 1, err: expect.stringContaining('LEASE_HELD') });
  expect(readdirSync(join(cwd, 'out'))).toEqual(['cursor.json', 'plan.md', 'sections.json', 'state.json']);
  expect(readFileSync(join(cwd, 'one.md'), 'utf8')).toBe(`${markdown}## Tag\n`);

  expect(JSON.parse((await run('plan', 'import', 'b', 'out', '--json')).out)).toEqual(await source.plan());
  writeFileSync(join(cwd, 'one.md'), '\uFEFF# Test\r\n');
  await run('plan', 'import', 'b', 'one.md');
  expect(await target.plan()).toMatchObject({ markdown: '# Test\r\n', state: { status: 'executing' } });
  expect(await baton.offers()).toHaveLength(1);
});

test('baton project changes memory, goal and prompts, and moves them through a folder', async () => {
  const { baton, run } = await terminal();
  const web = (...args: string[]) => run('project', ...args, '-p', 'web');
  await baton.project('web').goal.set('Ship');
  const [empty] = await Promise.all([
    web('memory', 'forget', '--containing', ''),
    web('memory', 'add', 'Use \u001b[2Jpnpm', '--type', 'convention', '--tags', 'tools', '--confidence', '0.5'),
    web('goal', 'attempt', 'partial', '--tokens', '1200', '--cost', '0.25', '--progress', '40'),
    web('prompts', 'save', 'Review', 'Read the diff'),
  ]);
  expect(empty).toMatchObject({ code: 1, err: expect.stringContaining('must not be empty') });
  const [found, goal] = await Promise.all([web('memory', 'search', 'tools'), web('goal'), web('export', 'out')]);
  expect(found.out).toContain('convention  medium    tools  Use \\u001b[2Jpnpm');
  expect(goal.out).toContain('active, 40% and rising\n1 attempt, 1,200 tokens, cost 0.25');

  expect((await run('project', 'import', 'out', '--dry-run')).out).toBe(
    '+ memory Use \\u001b[2Jpnpm\n+ goal Ship\n+ prompt Review\n3 changes would be made\n',
  );
  expect(await baton.project().prompts.find()).toEqual([]);
  await run('project', 'import', 'out');
  expect(await baton.project().prompts.find()).toEqual(await baton.project('web').prompts.find());
});
