import { existsSync, lstatSync } from 'node:fs';
import { join } from 'node:path';
import { build } from './build.mjs';
import { readJson, root, run } from './run.mjs';

function dependenciesAreCurrent() {
  // A linked folder is shared with other checkouts, and whoever linked it keeps it.
  if (lstatSync(join(root, 'node_modules'), { throwIfNoEntry: false })?.isSymbolicLink()) return true;
  return Object.entries(readJson('package-lock.json').packages).every(([path, wanted]) => {
    if (path === '') return true;
    if (!existsSync(join(root, path, 'package.json'))) return wanted.optional === true;
    return readJson(path, 'package.json').version === wanted.version;
  });
}

/** Makes a fresh clone ready to run, and says whether that worked. */
export async function setUp() {
  if (!dependenciesAreCurrent()) {
    console.error('Installing dependencies.');
    const args = ['ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'];
    if ((await run('npm', args, { stdio: ['ignore', 2, 2], shell: process.platform === 'win32' })) !== 0) return false;
  }
  return build();
}
