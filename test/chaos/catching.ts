import { BUGS, type Bug } from './bugs.js';
import { judge } from './checker/judge.js';
import { evidenceOf } from './run.js';

const SECONDS = 20;
const ENOUGH_FIRINGS = 4;

async function attempt(bug: Bug, seed: number, enoughFirings?: number) {
  const evidence = await evidenceOf({ bug, seed, seconds: SECONDS, enoughFirings });
  const symptoms = judge(evidence).violations.filter(({ problem }) => BUGS[bug].symptom.test(problem));
  return { firings: evidence.run.firings, loadMs: evidence.run.loadMs, symptoms };
}

/**
 * Runs a seed with a bug. The run is first cut short once the bug has fired a few times, since a violation that is in
 * the histories and the logs by then stays there. If that shows nothing, the seed gets its whole time.
 */
export async function tryToCatch(bug: Bug, seed: number) {
  // Later load might repair what such a bug has stranded.
  if ('strands' in BUGS[bug]) return attempt(bug, seed);
  const short = await attempt(bug, seed, ENOUGH_FIRINGS);
  return short.symptoms.length > 0 || short.loadMs === SECONDS * 1_000 ? short : attempt(bug, seed);
}
