import { createHash } from 'node:crypto';
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { node, readJson, root, tool } from './run.mjs';

const INPUTS = ['src', 'workers', 'web', 'lua', 'scripts', 'tsconfig.json', 'package.json', 'package-lock.json'];
const STAMP = join('dist', '.stamp');

function filesUnder(path) {
  const status = statSync(join(root, path), { throwIfNoEntry: false });
  if (!status?.isDirectory()) return status ? [path] : [];
  return readdirSync(join(root, path))
    .sort()
    .flatMap((name) => filesUnder(join(path, name)));
}

function fingerprint(paths) {
  const hash = createHash('sha256');
  for (const file of paths.flatMap(filesUnder)) {
    if (file !== STAMP) hash.update(`${file}\0`).update(readFileSync(join(root, file)));
  }
  return hash.digest('hex');
}

/**
 * Builds `dist` from nothing, so that it holds no stale file, and says whether that worked. A `dist` that is up to
 * date is left alone: `npx baton` builds each time, while other processes may be loading it.
 */
export async function build() {
  // Stdout belongs to the command that follows, such as `npm pack --json`.
  const toStderr = { stdio: ['ignore', 2, 2] };
  if ((await node(['scripts/embed-lua.mjs'], toStderr)) !== 0) return false;
  const inputs = fingerprint(INPUTS);
  const stamp = () => `${inputs} ${fingerprint(['dist'])}`;
  if (existsSync(join(root, STAMP)) && readFileSync(join(root, STAMP), 'utf8') === stamp()) return true;

  rmSync(join(root, 'dist'), { recursive: true, force: true });
  const code =
    (await node([tool('typescript', 'tsc')], toStderr)) ||
    (await node([tool('vite'), 'build', 'web', '--logLevel', 'warn'], toStderr));
  for (const file of Object.values(readJson('package.json').bin).flatMap(filesUnder))
    chmodSync(join(root, file), 0o755);
  if (code === 0) writeFileSync(join(root, STAMP), stamp());
  return code === 0;
}
