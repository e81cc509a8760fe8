// Replaces a plan's files, and is killed just before its nth change to the folder.
import fs from 'node:fs/promises';
import { syncBuiltinESMExports } from 'node:module';

const [folder, nth] = process.argv.slice(2);
let changes = 0;
for (const name of ['rename', 'rm']) {
  const real = fs[name];
  fs[name] = (path, ...rest) => {
    const tidying = name === 'rm' && path.endsWith('.tmp');
    if (!tidying && ++changes === Number(nth)) process.kill(process.pid, 'SIGKILL');
    return real(path, ...rest);
  };
}
syncBuiltinESMExports();

const { writePlanFolder } = await import('../../../dist/src/features/plans/files.js');
const plan = { markdown: '# new', cursor: { resumeNote: 'new' }, cursorStale: false };
await writePlanFolder(folder, plan, { sessionId: 'new', updatedAt: { markdown: '2026-01-06T00:00:00Z' } });
process.disconnect();
