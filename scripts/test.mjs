// `npm test -- [vitest's arguments]`
import { setUp } from './lib/setup.mjs';
import { Tally } from './lib/vitest.mjs';

const tally = new Tally();
if (await setUp()) await tally.vitest(process.argv.slice(2));
else tally.fail('the set-up');
tally.finish();
