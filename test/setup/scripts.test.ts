import { spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, realpathSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/servers.js';

const root = fileURLToPath(new URL('../../', import.meta.url));

/** What the build needs beside the TypeScript. */
const LEAST = {
  'lua/ping.lua': '',
  'web/index.html': '<title>Baton</title>',
  'web/vite.config.js': 'export default { build: { outDir: "../dist/web", emptyOutDir: true } };',
};

/** The real scripts around a tiny project. */
function project(files: Record<string, string>) {
  const folder = realpathSync(scratchFolder());
  for (const path of ['scripts', 'package.json', 'tsconfig.json'])
    cpSync(join(root, path), join(folder, path), { recursive: true });
  symlinkSync(join(root, 'node_modules'), join(folder, 'node_modules'));
  for (const [path, content] of Object.entries({ ...LEAST, ...files })) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
  function npm(args: string[], from = '.') {
    const { status, stdout } = spawnSync('npm', ['--silent', ...args], { cwd: join(folder, from), encoding: 'utf8' });
    return { status, lastLine: stdout.trimEnd().split('\n').at(-1) };
  }
  return { folder, npm };
}

test('npm start builds only what is stale, and runs the demo where it was typed, with its exit code', () => {
  const { folder, npm } = project({
    'src/cli/main.ts': 'console.log([process.cwd(), ...process.argv.slice(2)].join("|")); process.exitCode = 3;',
    'src/old.ts': 'export {};',
  });
  const main = join(folder, 'dist/src/cli/main.js');
  expect(npm(['start', '--', 'a b.jsonl'], 'src')).toEqual({ status: 3, lastLine: `${folder}/src|demo|a b.jsonl` });
  const built = statSync(main);
  expect(built.mode & 0o111).toBe(0o111);
  npm(['run', 'build']);
  expect(statSync(main).mtimeMs).toBe(built.mtimeMs);
  rmSync(join(folder, 'src/old.ts'));
  npm(['run', 'build']);
  expect([existsSync(main), existsSync(join(folder, 'dist/src/old.js'))]).toEqual([true, false]);
});

test('npm test ends with a true count, in which a file that cannot load is a failure', () => {
  const { npm } = project({
    'good.test.js': 'test("a", () => {}); test.skip("b", () => {});',
    'bad.test.js': 'test("c", () => { throw new Error(); });',
    'broken.test.js': 'import "./missing.js";',
  });
  expect(npm(['test', '--', '--globals', 'good'])).toEqual({ status: 0, lastLine: '1 passed, 0 failed' });
  expect(npm(['test', '--', '--globals'])).toEqual({ status: 1, lastLine: '1 passed, 2 failed' });
});
