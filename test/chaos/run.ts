import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { scratchFolder, startStandalone } from '../support/servers.js';
import { type Bug, stagePackage } from './bugs.js';
import type { RunFacts } from './checker/evidence.js';
import { inflict } from './faults.js';
import { Seat } from './fleet.js';
import { startServers, type Topology } from './servers.js';

export interface ChaosOptions {
  seed: number;
  seconds: number;
  topology: Topology;
  durability: RunFacts['durability'];
  bug?: Bug;
}

const HOSTS = ['host1', 'host2', 'host3'];
const WORKERS = ['worker1', 'worker2'];
const TTL_MS = 1_000;
/** Twice the longest pause before a requeued session is offered again. */
const SETTLE_MS = 60_000;
const STEP_MS = 120_000;

/** Runs the system under faults, and leaves the evidence in `folder` for the checker. */
export async function runChaos(
  { seed, seconds, topology, durability, bug }: ChaosOptions,
  folder: string,
): Promise<void> {
  const [archive, histories] = [join(folder, 'archive'), join(folder, 'histories')];
  mkdirSync(histories, { recursive: true });
  const programs = stagePackage(scratchFolder(), bug);
  const servers = await startServers(topology, durability);
  const lifeMs = seconds * 1_000 + 4 * STEP_MS;
  const settings = { seed, archive, histories, durability, hosts: HOSTS, ttlMs: TTL_MS, timeoutMs: 2_000, lifeMs };
  const seats: Seat[] = [];
  for (const name of ['auditor', ...HOSTS, ...WORKERS]) seats.push(await Seat.open(name, programs, servers, settings));
  const [auditor, ...fleet] = seats;
  const [hosts, workers] = [fleet.slice(0, HOSTS.length), fleet.slice(HOSTS.length)];
  const step = (name: string, options: object) => {
    auditor.process.send({ step: name, ...options });
    return auditor.process.next(name, STEP_MS);
  };

  await Promise.all(seats.map((seat) => seat.start()));
  const clock = { startsAt: Date.now(), endsAt: Date.now() + seconds * 1_000 };
  for (const { process } of hosts) process.send(clock);
  const faults = await inflict(seed, { hosts, workers, servers, archive, clock });
  await sleep(Math.max(0, clock.endsAt - Date.now()));

  // A host that has crashed or hangs is the checker's to report.
  const quiet = await Promise.allSettled(hosts.map(({ process }) => process.next('quiet', SETTLE_MS)));
  await step('settle', { withinMs: bug ? SETTLE_MS / 12 : SETTLE_MS });
  await Promise.all(fleet.map((seat) => seat.end()));
  const { failovers } = servers;
  const { url: emptyRedis } = await startStandalone();
  await step('audit', { emptyRedis, failedOver: failovers.length > 0, path: join(folder, 'audit.json') });
  await auditor.end();

  const hangs = quiet.flatMap((outcome) => (outcome.status === 'rejected' ? [String(outcome.reason)] : []));
  const crashes = [...seats.flatMap((seat) => seat.crashes), ...hangs];
  const facts: RunFacts = { durability, ttlMs: TTL_MS, faults, failovers, crashes };
  writeFileSync(join(folder, 'run.json'), JSON.stringify(facts));
}
