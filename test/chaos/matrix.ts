// npm run chaos:bugs -- [bug...]. Runs each planted bug with five seeds. See docs/chaos.md.
import { Argument, Command } from 'commander';
import { BUGS, type Bug } from './bugs.js';
import { tryToCatch } from './catching.js';

const SEEDS = [1, 2, 3, 4, 5];
const LEAST_CATCHES = 4;

const command = new Command('npm run chaos:bugs --')
  .description(`Requires that each planted bug fires, and is caught in ${LEAST_CATCHES} of ${SEEDS.length} seeds.`)
  .addArgument(new Argument('[bugs...]', 'the default is all').choices(Object.keys(BUGS)))
  .parse();

for (const bug of (command.args.length > 0 ? command.args : Object.keys(BUGS)) as Bug[]) {
  let catches = 0;
  for (const seed of SEEDS) {
    const { firings, symptoms, loadMs } = await tryToCatch(bug, seed);
    if (firings > 0 && symptoms.length > 0) catches++;
    const outcome = symptoms.length > 0 ? `${symptoms.length} violations, as "${symptoms[0].problem}"` : 'missed';
    console.log(`  seed ${seed}: fired ${firings} times in ${Math.ceil(loadMs / 1_000)} s, ${outcome}`);
  }
  console.log(`${bug}: caught in ${catches} of ${SEEDS.length}`);
  if (catches < LEAST_CATCHES) process.exitCode = 1;
}
