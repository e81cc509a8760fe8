import { AssertionError } from 'node:assert';
import { inspect, isDeepStrictEqual } from 'node:util';
import { callable, durationSchema } from '../core/options.js';
import { BatonError, messageOf } from '../util/errors.js';
import { invalid, validate } from '../util/validate.js';
import type { CrashPoint } from './crashing-hosts.js';
import { CrashingHosts } from './crashing-hosts.js';
import type { TestFleetOptions } from './fleet.js';
import { fleetSchema, TestFleet } from './fleet.js';
import type { TestServer } from './server.js';
import { startTestServer } from './server.js';

/** For `crashAtEveryWrite`. */
export interface CrashOptions extends TestFleetOptions {
  /** How long one run of the scenario may take. The default is 30,000. */
  runTimeoutMs?: number;
}

type Scenario = (fleet: TestFleet) => unknown;

interface Run {
  ending: { value: unknown } | { error: unknown };
  points: CrashPoint[];
  diedAt: string | undefined;
}

const crashSchema = fleetSchema.extend({ runTimeoutMs: durationSchema.min(1).default(30_000) });
const show = (value: unknown): string => inspect(value, { depth: null, breakLength: 100 });

async function within(timeoutMs: number, work: () => Promise<unknown>): Promise<unknown> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    const message = `The scenario did not end within ${timeoutMs} ms. If it is only slow, pass a longer runTimeoutMs.`;
    timer = setTimeout(() => reject(new BatonError('TURN_UNFINISHED', message, { reason: 'timeout' })), timeoutMs);
  });
  return Promise.race([late, work()]).finally(() => clearTimeout(timer));
}

async function runOnce(server: TestServer, scenario: Scenario, options: CrashOptions, target?: string): Promise<Run> {
  const { runTimeoutMs = 0, ...fleetOptions } = options;
  const hosts = new CrashingHosts(target);
  const fleet = await TestFleet.open(server.deploy(), fleetOptions, hosts);
  const play = async (): Promise<unknown> => {
    // Copied before the fleet closes, since that aborts handlers, which may then change it.
    const value = structuredClone(await scenario(fleet));
    // The scenario may hear of the last write before its host does.
    await hosts.ready();
    return value;
  };
  const ending = await within(runTimeoutMs, play).then(
    (value) => ({ value }),
    (error: unknown) => ({ error }),
  );
  const points = hosts.end();
  await fleet.close();
  return { ending, points, diedAt: hosts.diedAt };
}

function requireSame({ ending, diedAt }: Run, expected: unknown): void {
  const when = diedAt ? `When a host died ${diedAt}` : 'On another run in which no host died';
  if ('error' in ending)
    throw new Error(`${when}, the scenario failed: ${messageOf(ending.error)}`, { cause: ending.error });
  if (isDeepStrictEqual(ending.value, expected)) return;
  const advice = diedAt ? '' : '\nLeave out what differs on each run, such as times and random ids.';
  const message = `${when}, the scenario returned\n${show(ending.value)}\nin place of\n${show(expected)}${advice}`;
  throw new AssertionError({ message, actual: ending.value, expected, operator: 'deepStrictEqual' });
}

/**
 * Runs a scenario on a new fleet, and then again for each point before and after a write of the hosts that it adds with
 * `fleet.addHost`. There the host dies, and another starts. It throws for the first run that fails, or returns anything
 * else than the run without a crash did. Otherwise it resolves that `result`, and where hosts died.
 */
export async function crashAtEveryWrite<Result>(
  scenario: (fleet: TestFleet) => Promise<Result>,
  options: CrashOptions = {},
): Promise<{ result: Result; crashes: string[] }> {
  validate(callable(), scenario, 'scenario');
  const { redis, runTimeoutMs } = validate(crashSchema, options, 'options');
  const server = await startTestServer(redis);
  const run = (target?: string): Promise<Run> => runOnce(server, scenario, { ...options, runTimeoutMs }, target);
  try {
    const { ending, points } = await run();
    if ('error' in ending) throw ending.error;
    if (ending.value === undefined)
      throw invalid('scenario', 'returned nothing to compare. Return the outcome and the effects');
    if (points.length === 0)
      throw invalid('scenario', 'has no host that writes. Start the agent in fleet.addHost, and give it work');
    // A scenario that differs by itself must not be blamed on a crash.
    const second = await run();
    requireSame(second, ending.value);
    const repeated = new Set(second.points.map(({ byKey }) => byKey));
    const crashes: string[] = [];
    for (const { byKey, byKind } of points) {
      const crashed = await run(repeated.has(byKey) ? byKey : byKind);
      requireSame(crashed, ending.value);
      if (crashed.diedAt) crashes.push(crashed.diedAt);
    }
    return { result: ending.value as Result, crashes };
  } finally {
    await server.stop();
  }
}
