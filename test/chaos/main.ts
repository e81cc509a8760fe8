// npm run chaos -- --seed N --seconds S. See docs/chaos.md.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { stopAll } from '../support/servers.js';
import { BUGS } from './bugs.js';
import { readEvidence } from './checker/evidence.js';
import { judge } from './checker/judge.js';
import { type ChaosOptions, runChaos } from './run.js';
import { TOPOLOGIES } from './servers.js';

const SHOWN_VIOLATIONS = 20;

const wholeNumber = (least: number, most: number) => (text: string) => {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
};

const command = new Command('npm run chaos --')
  .description('Runs hosts and workers under seeded faults, and judges what they were told.')
  .option('--seed <n>', 'picks the faults', wholeNumber(0, 2 ** 32), 1)
  .option('--seconds <n>', 'how long the faults go on', wholeNumber(1, 3_600), 30)
  .addOption(new Option('--topology <name>').choices(TOPOLOGIES).default('standalone'))
  .addOption(new Option('--durability <level>').choices(['primary', 'replicated', 'fsync']).default('primary'))
  .addOption(new Option('--bug <name>', 'plants a bug in a copy of the build').choices(Object.keys(BUGS)))
  .option('--json', 'prints the verdict as JSON')
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2));
const { json, ...options } = command.parse().opts<ChaosOptions & { json?: true }>();
if (options.topology === 'standalone' && options.durability === 'replicated')
  command.error('error: --durability replicated needs replicas. Add --topology sentinel or --topology cluster.');

const folder = mkdtempSync(join(tmpdir(), 'baton-chaos-'));
console.error(
  `Seed ${options.seed}: ${options.seconds} s on ${options.topology} at ${options.durability}, in ${folder}`,
);
await runChaos(options, folder).finally(stopAll);
const { violations, faults, calls, totals } = judge(readEvidence(folder));

if (json) {
  console.log(JSON.stringify({ ...options, faults, calls, totals, violations }));
} else {
  for (const [title, counts] of Object.entries({ Faults: faults, 'Calls answered': calls, Totals: totals })) {
    console.log(title);
    for (const [name, count] of Object.entries(counts)) console.log(`${String(count).padStart(9)}  ${name}`);
  }
  for (const { guarantee, session, problem } of violations.slice(0, SHOWN_VIOLATIONS))
    console.log(`Guarantee ${guarantee}, ${session}: ${problem}`);
  console.log(
    violations.length > 0 ? `${violations.length} violations. The evidence is in ${folder}` : 'No violation.',
  );
}
if (violations.length > 0) process.exitCode = 1;
else rmSync(folder, { recursive: true });
