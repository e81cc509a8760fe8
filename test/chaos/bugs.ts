import { cpSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const SCRIPTS = 'src/store/scripts.generated.js';

/** Faults to plant in a copy of the build, each with the guarantees that it breaks. */
export const BUGS = {
  'no-fence': {
    file: SCRIPTS,
    from: /if held_fence ~= fence then .*? end/g,
    to: 'if true then return end',
    breaks: [1],
  },
  'early-trim': {
    file: 'src/archive/folder.js',
    from: /await (this\.storage\.write\(segment\.path, data\))/g,
    to: '$1.catch(() => {})',
    breaks: [5],
  },
  'no-receipts': { file: SCRIPTS, from: /if receipt then/g, to: 'if false then', breaks: [3, 4] },
  'nameless-lock': { file: SCRIPTS, from: /s\.lock ~= request\.lock/g, to: 'not s.lock', breaks: [2] },
};
export type Bug = keyof typeof BUGS;

/** Copies the built package and the programs, so that a build during the run changes nothing. Returns the programs. */
export function stagePackage(folder: string, bug?: Bug): string {
  for (const path of ['package.json', 'dist', 'test/chaos/programs'])
    cpSync(join(ROOT, path), join(folder, path), { recursive: true });
  symlinkSync(realpathSync(join(ROOT, 'node_modules')), join(folder, 'node_modules'), 'junction');
  if (bug) {
    const { file, from, to } = BUGS[bug];
    const path = join(folder, 'dist', file);
    const source = readFileSync(path, 'utf8');
    if (source.search(from) < 0) throw new Error(`Cannot plant ${bug}: dist/${file} no longer has ${from}`);
    writeFileSync(path, source.replace(from, to));
  }
  return join(folder, 'test/chaos/programs');
}
