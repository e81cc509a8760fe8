import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { scratchFolder, startStandalone, stopAll } from '../support/servers.js';
import { BUGS, type Bug } from './bugs.js';
import { type Evidence, type RunFacts, readEvidence } from './checker/evidence.js';
import { inflict } from './faults.js';
import { type Auditor, Seat } from './fleet.js';
import { memoryFaults } from './memory-faults.js';
import { startServers, type Topology } from './servers.js';
import { FIRED, stagePackage, watchFirings } from './staging.js';

export interface ChaosOptions {
  seed: number;
  seconds: number;
  topology: Topology;
  durability: RunFacts['durability'];
  bug?: Bug;
  /** Ends the load and the faults soon after the bug has fired this often. */
  enoughFirings?: number;
}

/** Short enough for faults to outlast them. */
const SHORT = { ttlMs: 1_000, timeoutMs: 2_000, maxAttempts: 3 };
/** The last is on default settings. */
const HOSTS = { host1: SHORT, host2: SHORT, host3: {} };
const WORKERS = { worker1: SHORT, worker2: SHORT };
/** Twice the longest pause before a requeued session is offered again. */
const SETTLE_MS = 60_000;
/** How long the load goes on once a bug has fired often enough. */
const AFTERMATH_MS = 2_000;
const STEP_MS = 120_000;

/** A planted bug may strand work for ever. Its run waits only if that is its symptom, and then past a default lease. */
function patienceFor(bug?: Bug) {
  if (!bug) return { withinMs: SETTLE_MS, stillMs: SETTLE_MS };
  return { withinMs: 'strands' in BUGS[bug] ? SETTLE_MS : 0, stillMs: 17_000 };
}

/** Runs the system under faults, and leaves the evidence in `folder` for the checker. */
export async function runChaos(
  { seed, seconds, topology, durability, bug, enoughFirings = Infinity }: ChaosOptions,
  folder: string,
): Promise<void> {
  const [archive, histories] = [join(folder, 'archive'), join(folder, 'histories')];
  mkdirSync(histories, { recursive: true });
  const programs = await stagePackage(scratchFolder(), bug);
  const servers = await startServers(topology, durability);
  const lifeMs = seconds * 1_000 + 4 * STEP_MS;
  const shared = { seed, archive, histories, durability, hosts: Object.keys(HOSTS), shortTtlMs: SHORT.ttlMs, lifeMs };
  const seats: Seat[] = [];
  for (const [name, settings] of Object.entries({ auditor: {}, ...HOSTS, ...WORKERS }))
    seats.push(await Seat.open(name, programs, servers, { ...shared, ...settings }));
  const [operator, ...fleet] = seats;
  const [hosts, workers] = [HOSTS, WORKERS].map((names) => fleet.filter(({ name }) => name in names));
  const auditor: Auditor = (step, options) => {
    operator.process.send({ step, ...options });
    return operator.process.next(step, STEP_MS);
  };
  const firedInLua = await watchFirings(bug ? servers.nodes : []);
  const firings = () => seats.reduce((sum, seat) => sum + seat.count(FIRED), firedInLua.size);

  await Promise.all(seats.map((seat) => seat.start()));
  const clock = { startsAt: Date.now(), endsAt: Date.now() + seconds * 1_000 };
  async function keepTime() {
    for (const { process } of hosts) process.send(clock);
    while (Date.now() < clock.endsAt && firings() < enoughFirings) await sleep(100);
    clock.endsAt = Math.min(clock.endsAt, Date.now() + AFTERMATH_MS);
    await sleep(Math.max(0, clock.endsAt - Date.now()));
  }
  const { restores, fullRedis, ...memory } = memoryFaults(servers, auditor, archive);
  const redisFaults = { ...servers.faults, ...memory.faults };
  const [faults] = await Promise.all([inflict(seed, { hosts, workers, redisFaults, archive, clock }), keepTime()]);
  for (const { process } of hosts) if (enoughFirings < Infinity) process.send(clock);

  // A host that has crashed or hangs is the checker's to report.
  const quiet = await Promise.allSettled(hosts.map(({ process }) => process.next('quiet', SETTLE_MS)));
  await auditor('settle', patienceFor(bug));
  await Promise.all(fleet.map((seat) => seat.end()));
  const { url: emptyRedis } = await startStandalone();
  await auditor('audit', { emptyRedis, path: join(folder, 'audit.json') });
  await operator.end();

  const hangs = quiet.flatMap((outcome) => (outcome.status === 'rejected' ? [String(outcome.reason)] : []));
  const facts: RunFacts = {
    durability,
    shortestTtlMs: SHORT.ttlMs,
    leastAttempts: SHORT.maxAttempts,
    loadMs: clock.endsAt - clock.startsAt,
    faults,
    failovers: servers.failovers,
    restores,
    fullRedis,
    crashes: [...seats.flatMap((seat) => seat.crashes), ...hangs],
    firings: firings(),
  };
  writeFileSync(join(folder, 'run.json'), JSON.stringify(facts));
}

/** A run on one Redis that leaves nothing behind. */
export async function evidenceOf(options: Omit<ChaosOptions, 'topology' | 'durability'>): Promise<Evidence> {
  const folder = scratchFolder();
  try {
    await runChaos({ topology: 'standalone', durability: 'primary', ...options }, folder);
    return readEvidence(folder);
  } finally {
    await stopAll();
  }
}
