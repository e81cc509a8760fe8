// Holds many leased and followed sessions for minutes, and fails unless connections, lag and memory stay level.
// node scripts/tsx.mjs bench/soak.ts [--seconds 300] [--sessions 10000] [--rate 200]
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { type Baton, connect, type Lease } from 'agent-baton';
import { type Fixture, forkFixture } from '../test/support/processes.js';
import { stopAll } from '../test/support/servers.js';
import { until } from '../test/support/until.js';
import { closeConnections, kilobyteEvent, repeat, startRig } from './harness.js';

const SAMPLES = 20;
const SETUP_MS = 300_000;
/** Three times the flush interval. */
const MAX_LAG_SECONDS = 15;
/** What the last quarter's least memory may have over the second's. Work in hand raises the peaks, and a leak the troughs. */
const GROWTH = { share: 0.05, megabytes: 2 };

const { values } = parseArgs({
  options: {
    seconds: { type: 'string', default: '300' },
    sessions: { type: 'string', default: '10000' },
    rate: { type: 'string', default: '200' },
    role: { type: 'string' },
  },
});
const [seconds, sessions, rate] = [values.seconds, values.sessions, values.rate].map(Number) as [
  number,
  number,
  number,
];
const megabytes = (bytes: number): number => Number((bytes / 2 ** 20).toFixed(1));

/** Each is a process, which counts the events that it has stored or seen. Any error ends it, and fails the run. */
const ROLES: Record<string, (baton: Baton, count: () => void) => Promise<void>> = {
  async worker(baton) {
    (await import('agent-baton/workers')).startWorkers(baton);
  },

  async owner(baton, count) {
    const leases: Lease[] = [];
    await repeat(sessions, async (index) => {
      const lease = await (await baton.create({ id: `s${index}` })).acquire();
      lease.signal.addEventListener('abort', () => lease.signal.throwIfAborted());
      await lease.append(kilobyteEvent()).then(count);
      leases.push(lease);
    });
    process.on('message', async (message) => {
      const started = performance.now();
      for (let sent = 0; message === 'go' && sent < seconds * rate; await sleep(10)) {
        const due = Math.min(seconds, (performance.now() - started) / 1000) * rate;
        while (sent < due) void leases[sent++ % sessions]?.append(kilobyteEvent()).then(count);
      }
    });
  },

  async followers(baton, count) {
    await repeat(sessions, async (index) => {
      const records = baton.session(`s${index}`).read({ follow: true, types: ['llm_response'] });
      await records.next().then(count);
      void (async () => {
        for await (const _ of records) count();
      })();
    });
  },
};

async function play(role: string): Promise<void> {
  let events = 0;
  await ROLES[role]?.(await connect(JSON.parse(process.env.SOAK_SETTINGS ?? '')), () => events++);
  process.on('message', (message) => {
    if (message !== 'measure') return;
    // Twice, since the buffers that one collection frees are still counted until the next.
    globalThis.gc?.();
    globalThis.gc?.();
    const { heapUsed, external, rss } = process.memoryUsage();
    process.send?.({ type: 'measured', events, heap: megabytes(heapUsed + external), resident: megabytes(rss) });
  });
  process.send?.('ready');
}

function measure(role: Fixture): Promise<{ events: number; heap: number; resident: number }> {
  role.send('measure');
  return role.next('measured', SETUP_MS);
}

/** Resolves what was not level. */
async function soak(): Promise<string[]> {
  const { settings, redis, baton } = await startRig();
  const start = async (role: string): Promise<Fixture> => {
    const args = [...process.argv.slice(2), '--role', role];
    const execArgv = ['--expose-gc', '--import', 'tsx'];
    const started = forkFixture(new URL(import.meta.url), {
      args,
      execArgv,
      env: { SOAK_SETTINGS: JSON.stringify(settings) },
    });
    await started.next('ready', SETUP_MS);
    return started;
  };
  const roles = { worker: await start('worker'), owner: await start('owner'), followers: await start('followers') };
  await until(async () => (await baton.lag()).sessions === 0, { timeoutMs: SETUP_MS, intervalMs: 1_000 });

  console.log(`${sessions} leased and followed sessions, ${rate} appends of 1 KB a second. MB are heap (resident).`);
  const headings = ['seconds', 'connections', 'lag, s', 'Redis MB', ...Object.keys(roles).map((role) => `${role} MB`)];
  const print = (cells: unknown[]): void => console.log(cells.map((cell) => String(cell).padStart(15)).join(''));
  print(headings);
  const series: Record<string, number[]> = {};
  const began = performance.now();
  roles.owner.send('go');
  for (let sample = 1; sample <= SAMPLES; sample++) {
    await sleep(Math.max(0, began + (1000 * seconds * sample) / SAMPLES - performance.now()));
    const info = await redis.info();
    const field = (name: string): number => Number(new RegExp(`^${name}:(\\d+)`, 'm').exec(info)?.[1]);
    const level = {
      connections: field('connected_clients'),
      lag: (await baton.lag()).seconds,
      Redis: megabytes(field('used_memory')),
    };
    const hosts = await Promise.all(Object.values(roles).map(measure));
    const heaps = Object.keys(roles).map((role, index): [string, number] => [role, hosts[index]?.heap ?? Number.NaN]);
    for (const [name, value] of [...Object.entries(level), ...heaps]) series[name] = [...(series[name] ?? []), value];
    print([
      Math.round((performance.now() - began) / 1000),
      ...Object.values(level),
      ...hosts.map(({ heap, resident }) => `${heap} (${resident})`),
    ]);
  }

  const expected = sessions + seconds * rate;
  for (const role of [roles.owner, roles.followers]) {
    await until(async () => (await measure(role)).events === expected, {
      intervalMs: 500,
      what: `all ${expected} events`,
    });
  }
  console.log(`All ${expected} events were stored, and seen by their followers.`);
  return judge(series);
}

function judge({ connections = [], lag = [], ...memory }: Record<string, number[]>): string[] {
  const problems: string[] = [];
  if (new Set(connections).size > 1)
    problems.push(`Connections went from ${Math.min(...connections)} to ${Math.max(...connections)}.`);
  if (Math.max(...lag) > MAX_LAG_SECONDS) problems.push(`The archiver lagged by ${Math.max(...lag)} s.`);
  for (const [name, sizes] of Object.entries(memory)) {
    const [early, late] = [Math.min(...sizes.slice(SAMPLES / 4, SAMPLES / 2)), Math.min(...sizes.slice(-SAMPLES / 4))];
    if (late > early * (1 + GROWTH.share) + GROWTH.megabytes)
      problems.push(`Memory of ${name} grew from ${early} to ${late} MB.`);
  }
  return problems;
}

if (![seconds, sessions, rate].every((value) => Number.isInteger(value) && value > 0)) {
  console.error('--seconds, --sessions and --rate take a whole number above 0.');
  process.exitCode = 2;
} else if (values.role) {
  await play(values.role);
} else {
  const problems = await soak().finally(() => closeConnections().then(stopAll));
  console.log(problems.join('\n') || 'Connections were constant, lag bounded and memory flat.');
  process.exitCode = problems.length > 0 ? 1 : 0;
}
