import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { type Figure, inTurns, timed } from './harness.js';

const root = fileURLToPath(new URL('..', import.meta.url));
const node =
  (...args: string[]) =>
  (): Promise<number> =>
    timed(() => execFileSync(process.execPath, args, { cwd: root }));

/** Whole processes, from start to exit. */
export default async function (): Promise<Figure[]> {
  const { bare, library, help } = await inTurns(21, {
    bare: node('--input-type=module', '-e', "import 'ioredis'; import 'zod';"),
    library: node('--input-type=module', '-e', "import 'agent-baton';"),
    help: node('dist/src/cli/main.js', '--help'),
  });
  const baseline = { name: 'importing ioredis and zod', samples: bare };
  return [
    { name: "import 'agent-baton'", unit: 'ms', samples: library, baseline, atMost: 1.5 },
    { name: 'baton --help', unit: 'ms', samples: help, baseline, atMost: 1.5 },
  ];
}
