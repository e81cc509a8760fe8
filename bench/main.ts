// npm run bench -- [--json] [name...]
import { readdirSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { stopAll } from '../test/support/servers.js';
import { closeConnections, type Figure, median } from './harness.js';

/** The soak is run by hand, since it takes minutes. */
const NOT_BENCHMARKS = ['main', 'harness', 'mixes', 'soak', 'chart'];

const short = (value: number): string =>
  Number(value.toPrecision(3)).toLocaleString('en-US', { maximumFractionDigits: 4 });
const spread = (samples: number[]): string =>
  `${short(median(samples))}${samples.length > 1 ? ` (${short(Math.min(...samples))} to ${short(Math.max(...samples))})` : ''}`;

function judge(figure: Figure): Figure & { median: number; ratio?: number; met?: boolean } {
  const { samples, baseline, atLeast, atMost, skipped } = figure;
  const ratio = baseline && median(samples) / median(baseline.samples);
  const judged = ratio ?? median(samples);
  const hasTarget = !skipped && (atLeast ?? atMost) !== undefined;
  const met = hasTarget ? judged >= (atLeast ?? -Infinity) && judged <= (atMost ?? Infinity) : undefined;
  return { ...figure, median: median(samples), ratio, met };
}

function describe({
  name,
  unit,
  samples,
  baseline,
  atLeast,
  atMost,
  skipped,
  ratio,
  met,
}: ReturnType<typeof judge>): string {
  if (skipped) return `${name}: skipped, ${skipped}`;
  const beside =
    baseline && ratio !== undefined ? `; ${baseline.name}: ${spread(baseline.samples)}; ratio ${ratio.toFixed(2)}` : '';
  const target =
    met === undefined
      ? ''
      : ` [${met ? 'met' : 'MISSED'}: ${atLeast === undefined ? `at most ${atMost}` : `at least ${atLeast}`}]`;
  return `${name}\n    ${spread(samples)} ${unit}${beside}${target}`;
}

const { values, positionals } = parseArgs({ options: { json: { type: 'boolean' } }, allowPositionals: true });
const known = readdirSync(new URL('.', import.meta.url))
  .flatMap((file) => /^(.*)\.ts$/.exec(file)?.[1] ?? [])
  .filter((name) => !NOT_BENCHMARKS.includes(name));
const unknown = positionals.find((name) => !known.includes(name));
if (unknown) {
  console.error(`There is no benchmark "${unknown}". There are: ${known.join(', ')}.`);
  process.exit(2);
}

const say = values.json ? console.error : console.log;
const machine = `${availableParallelism()} cores (${cpus()[0]?.model}), Node ${process.versions.node}`;
const figures: object[] = [];
say(`${machine}. Medians, with the least and the greatest round.`);
for (const name of positionals.length > 0 ? positionals : known) {
  say(`\n== ${name}`);
  try {
    const benchmark = (await import(`./${name}.js`)) as { default(): Promise<Figure[]> };
    for (const figure of (await benchmark.default()).map(judge)) {
      figures.push({ benchmark: name, ...figure });
      say(describe(figure));
    }
  } catch (error) {
    console.error(error);
    process.exitCode = 1;
  } finally {
    await closeConnections();
    await stopAll();
  }
}
if (values.json) console.log(JSON.stringify({ machine, figures }, null, 2));
