// What each durability level loses when Redis is killed or fails over: the table in docs/operations.md.
// node scripts/tsx.mjs test/production/measure-loss.ts [LEVEL...]
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, type Durability } from '../../src/index.js';
import { restore, startWorkers } from '../../workers/index.js';
import { scratchFolder, startSentinel, startStandalone, stopAll } from '../support/servers.js';
import { until } from '../support/until.js';

const ROUNDS = 3;
const SESSIONS = 8;
const PAUSE_MS = 10;
const withFile = (policy: string) => ['--appendonly', 'yes', '--appendfsync', policy];

interface Scene {
  url: string;
  strike(): Promise<unknown>;
}

const killed = (args: string[]) => async (): Promise<Scene> => {
  const server = await startStandalone({ args });
  return { url: server.url, strike: server.restart };
};

const crashed = (cutOffMs: number, args: string[]) => async (): Promise<Scene> => {
  const {
    url,
    nodes: [primary, ...replicas],
    master,
  } = await startSentinel({ args });
  async function strike() {
    if (cutOffMs > 0) {
      for (const replica of replicas) await replica.kill('SIGSTOP');
      await primary.client().client('KILL', 'TYPE', 'REPLICA');
      await sleep(cutOffMs);
    }
    await primary.kill();
    for (const replica of replicas) await replica.kill('SIGCONT');
    await until(async () => (await master()) !== primary);
  }
  return { url, strike };
};

const stopped = (args: string[]) => async (): Promise<Scene> => {
  const { url, nodes, master } = await startSentinel({ args });
  async function strike() {
    await nodes[0].kill('SIGTERM');
    await until(async () => (await master()) !== nodes[0]);
  }
  return { url, strike };
};

const requested = (args: string[]) => async (): Promise<Scene> => {
  const { url, failover } = await startSentinel({ args });
  return { url, strike: failover };
};

const LEVELS: [Durability, string[]][] = [
  ['primary', withFile('everysec')],
  ['replicated', withFile('everysec')],
  ['fsync', withFile('always')],
];
const CASES: [string, Durability, () => Promise<Scene>][] = [
  ['killed, no persistence, then restored', 'primary', killed([])],
  ['killed, appendfsync everysec', 'primary', killed(withFile('everysec'))],
  ['killed, appendfsync always', 'fsync', killed(withFile('always'))],
  ...LEVELS.flatMap(([level, args]): typeof CASES => [
    ['primary killed', level, crashed(0, args)],
    ['primary killed 0.5 s after losing its replicas', level, crashed(500, args)],
    ['primary stopped with SIGTERM', level, stopped(args)],
    ['SENTINEL FAILOVER', level, requested(args)],
  ]),
];

/** Resolves how many appends were acknowledged, and how many of those are gone. */
async function measure(durability: Durability, { url, strike }: Scene) {
  const settings = { redis: url, archive: scratchFolder() };
  const baton = await connect({ ...settings, durability });
  const workers = startWorkers(baton, { only: ['archiver'] });
  const sessions = await Promise.all(Array.from({ length: SESSIONS }, () => baton.create()));
  await Promise.all(sessions.map((session) => session.archived()));
  const acknowledged = new Set<number>();
  let [count, over] = [0, false];
  const writers = sessions.map(async (session) => {
    const lease = await session.acquire();
    while (!over && !lease.signal.aborted) {
      const number = count++;
      await lease.append({ type: 'note', number }).then(
        () => acknowledged.add(number),
        () => undefined,
      );
      await sleep(PAUSE_MS);
    }
  });
  await sleep(1_000);
  await strike()
    .then(() => sleep(1_000))
    .finally(() => {
      over = true;
    });
  await Promise.all(writers);
  await workers.close();

  await using reader = await connect(settings);
  await restore(reader);
  const { size } = acknowledged;
  for (const { id } of sessions) {
    for await (const { event } of reader.session(id).read()) acknowledged.delete(event.number as number);
  }
  await baton.close();
  return `${acknowledged.size} of ${size}`;
}

const chosen = process.argv.slice(2);
for (const [name, durability, start] of CASES.filter(([, level]) => chosen.length === 0 || chosen.includes(level))) {
  const losses: string[] = [];
  for (let round = 0; round < ROUNDS; round++) losses.push(await measure(durability, await start()).finally(stopAll));
  console.log(`${durability.padEnd(12)}${name.padEnd(48)}${losses.join(', ')}`);
}
