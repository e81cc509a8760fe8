// The last version that stored format 1, built from this repository's history.
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { forkFixture } from '../support/processes.js';

const COMMIT = '76a9dc6';
const SOURCES = ['src', 'workers', 'lua', 'scripts', 'package.json', 'tsconfig.json'];
export const ROOT = fileURLToPath(new URL('../../', import.meta.url));
/** Under node_modules, so that it finds this checkout's dependencies. */
const CACHE = join(ROOT, 'node_modules', '.cache');
export const RELEASE = join(CACHE, `baton-${COMMIT}`);

const run = (cwd: string, program: string, ...args: string[]) => promisify(execFile)(program, args, { cwd });

async function build() {
  await mkdir(CACHE, { recursive: true });
  const folder = await mkdtemp(`${RELEASE}-`);
  try {
    await run(ROOT, 'git', 'archive', '--output', join(folder, 'source.tar'), COMMIT, ...SOURCES);
    await run(folder, 'tar', '-xf', 'source.tar');
    await run(folder, process.execPath, 'scripts/embed-lua.mjs');
    // Unchecked, since a dependency that these tests never load may have been dropped since.
    await run(folder, process.execPath, join(ROOT, 'node_modules/typescript/bin/tsc'), '--noCheck');
    await rename(folder, RELEASE).catch((error) => existsSync(RELEASE) || Promise.reject(error));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** Call first in a test, with its context. */
export async function needRelease(context: { skip(note: string): void }) {
  if (existsSync(RELEASE)) return;
  await run(ROOT, 'git', 'cat-file', '-e', `${COMMIT}^{commit}`).catch(() =>
    context.skip(`the git history does not have ${COMMIT}`),
  );
  await build();
}

/** That version's command line, such as its worker or its gateway. */
export const oldCommand = (env: NodeJS.ProcessEnv, ...args: string[]) =>
  forkFixture(join(RELEASE, 'dist/src/cli/main.js'), { args, env });

/** A process of that version. `run` calls a function there, by its source, with `{ baton, workers, kept }`. */
export async function oldProcess(options: object) {
  const child = forkFixture(new URL('programs/old-process.mjs', import.meta.url), {
    args: [RELEASE, JSON.stringify(options)],
  });
  const outcome = async () => {
    const { value, error } = await child.next('done');
    return error ? Promise.reject(error) : value;
  };
  await outcome();
  return {
    ...child,
    run(job: (scope, argument) => unknown, argument?: unknown) {
      child.send({ source: String(job), argument });
      return outcome();
    },
  };
}
