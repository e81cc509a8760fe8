// The linter, the type checker and the tests. Each runs even if the one before it failed.
import { run } from './lib/run.mjs';
import { setUp } from './lib/setup.mjs';
import { Tally } from './lib/vitest.mjs';

const tally = new Tally();
if (await setUp()) {
  for (const check of ['lint', 'typecheck']) {
    if ((await run('npm', ['run', '--silent', check])) !== 0) tally.fail(`npm run ${check}`);
  }
  await tally.vitest([]);
} else tally.fail('the set-up');
tally.finish();
