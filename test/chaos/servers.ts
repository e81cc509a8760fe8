// The Redis of a run, and what can happen to it. Every node keeps an append-only file, so a restart loses nothing.
import { setTimeout as sleep } from 'node:timers/promises';
import { tracked } from '../support/cleanup.js';
import { ask, says } from '../support/redis-node.js';
import { type RedisNode, startCluster, startSentinel, startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';
import type { Failover } from './checker/evidence.js';
import type { seeded } from './programs/random.mjs';

export const TOPOLOGIES = ['standalone', 'sentinel', 'cluster'] as const;
export type Topology = (typeof TOPOLOGIES)[number];
export type Random = ReturnType<typeof seeded>;

export interface Servers {
  nodes: RedisNode[];
  primaries(): Promise<RedisNode[]>;
  /** What a process needs to reach them, given the port that stands for each node. */
  route(portOf: (node: RedisNode) => number): object;
  /** Each resolves when Redis is whole again. */
  faults: Record<string, (random: Random) => Promise<unknown>>;
  failovers: Failover[];
}

const host = '127.0.0.1';
const HEALING = { timeoutMs: 60_000, intervalMs: 100 };
/** Replication is asynchronous, so a crash may also take what was written just before the fault began. */
const LAG_MS = 500;

export async function restart(node: RedisNode, random: Random) {
  await node.kill();
  await sleep(random.between(0, 400));
  await node.restart();
  await until(() => says(node, 'loading:0', 'INFO', 'persistence'), HEALING);
}

async function pause(node: RedisNode, random: Random) {
  await node.kill('SIGSTOP');
  await sleep(random.between(100, 600));
  await node.kill('SIGCONT');
}

/** On loopback a replica is never behind, so they are cut off for a while before their primary dies. */
async function crash(primary: RedisNode, replicas: RedisNode[], random: Random) {
  for (const replica of replicas) await replica.kill('SIGSTOP');
  await ask(primary, 'CLIENT', 'KILL', 'TYPE', 'replica');
  await sleep(random.between(200, 700));
  await primary.kill();
  for (const replica of replicas) await replica.kill('SIGCONT');
}

async function replicasOf(primary: RedisNode, nodes: RedisNode[]) {
  const reports = await Promise.all(nodes.map(async (node) => String(await ask(node, 'INFO', 'replication'))));
  return nodes.filter((_, index) => reports[index].includes(`master_port:${primary.port}\r\nmaster_link_status:up`));
}

const natMapOf = (nodes: RedisNode[], portOf: (node: RedisNode) => number) =>
  Object.fromEntries(nodes.map((node) => [`${host}:${node.port}`, { host, port: portOf(node) }]));

async function standalone(args: string[]): Promise<Servers> {
  const node = await startStandalone({ args });
  return {
    nodes: [node],
    primaries: async () => [node],
    route: (portOf) => ({ url: `redis://${host}:${portOf(node)}` }),
    faults: { 'restart Redis': (random) => restart(node, random), 'pause Redis': (random) => pause(node, random) },
    failovers: [],
  };
}

/** Tells of each promotion that a sentinel makes, with the time at which it chose the replica. */
async function watchPromotions(sentinel: RedisNode, promoted: (chosenAt: number) => void) {
  const events = sentinel.client().duplicate();
  tracked(() => events.disconnect());
  let chosenAt = 0;
  events.on('error', () => undefined);
  events.on('message', (channel) => {
    if (channel === '+selected-slave') chosenAt = Date.now();
    else promoted(chosenAt);
  });
  await events.subscribe('+selected-slave', '+promoted-slave');
}

async function sentinel(args: string[]): Promise<Servers> {
  const { nodes, sentinels, master, failover } = await startSentinel({ args });
  const failovers: Failover[] = [];
  const whole = () => until(async () => (await replicasOf(await master(), nodes)).length === 2, HEALING);

  // The sentinels also replace a live primary unasked: one that is slow, or one that another sentinel has just promoted.
  let primaryIsDead = false;
  const promoted = (chosenAt: number) => {
    if (primaryIsDead) primaryIsDead = false;
    else
      whole().then(
        () => failovers.push({ from: chosenAt - LAG_MS, to: Date.now(), twoPrimaries: true }),
        () => undefined,
      );
  };
  await Promise.all(sentinels.map((node) => watchPromotions(node, promoted)));
  return {
    nodes,
    primaries: async () => [await master()],
    route: (portOf) => ({ sentinels: sentinels.map(({ port }) => ({ host, port })), natMap: natMapOf(nodes, portOf) }),
    failovers,
    faults: {
      async 'crash failover'(random) {
        const [old, from] = [await master(), Date.now() - LAG_MS];
        await crash(old, await replicasOf(old, nodes), random);
        primaryIsDead = true;
        failovers.push({ from, to: Date.now(), twoPrimaries: false });
        await until(async () => (await master()) !== old, HEALING);
        await old.restart();
        await whole();
      },
      async 'requested failover'() {
        const from = Date.now() - LAG_MS;
        await failover();
        await whole();
        failovers.push({ from, to: Date.now(), twoPrimaries: true });
      },
      async 'restart Redis'(random) {
        const [old, from] = [await master(), Date.now() - LAG_MS];
        await restart(old, random);
        await sleep(1_500);
        await whole();
        // A slow restart looks like a death to the sentinels.
        if ((await master()) !== old) failovers.push({ from, to: Date.now(), twoPrimaries: true });
      },
    },
  };
}

async function cluster(args: string[]): Promise<Servers> {
  const { nodes, masters, moveSlot, ownerOf, failover } = await startCluster({ replicas: 1, args });
  const failovers: Failover[] = [];
  const whole = () =>
    until(async () => {
      const replicas = await Promise.all((await masters()).map((primary) => replicasOf(primary, nodes)));
      const states = await Promise.all(nodes.map((node) => says(node, 'cluster_state:ok', 'CLUSTER', 'INFO')));
      return replicas.map(({ length }) => length).join() === '1,1,1' && states.every(Boolean);
    }, HEALING);

  /** The slots that have a session with records in Redis, which are the ones in use. */
  async function busySlots(node: RedisNode) {
    const keys = await node.client().keys('baton*:l:*');
    return Promise.all(keys.sort().map(async (key) => Number(await node.client().cluster('KEYSLOT', key))));
  }

  return {
    nodes,
    primaries: masters,
    route: (portOf) => ({
      seeds: nodes.map((node) => ({ host, port: portOf(node) })),
      natMap: natMapOf(nodes, portOf),
    }),
    failovers,
    faults: {
      async 'crash failover'(random) {
        const [old, from] = [random.pick(await masters()), Date.now() - LAG_MS];
        const replicas = await replicasOf(old, nodes);
        await crash(old, replicas, random);
        failovers.push({ from, to: Date.now(), twoPrimaries: false });
        await until(() => says(replicas[0], 'role:master', 'INFO', 'replication'), HEALING);
        await old.restart();
        await whole();
      },
      // Cluster pauses the primary until its replica has caught up, so this one is allowed no loss.
      async 'requested failover'(random) {
        await failover(random.pick(await masters()));
        await whole();
      },
      async 'restart Redis'(random) {
        const [old, from] = [random.pick(await masters()), Date.now() - LAG_MS];
        await restart(old, random);
        await whole();
        if (!(await masters()).includes(old)) failovers.push({ from, to: Date.now(), twoPrimaries: false });
      },
      async 'move slots'(random) {
        const primaries = await masters();
        const busy = (await Promise.all(primaries.map(busySlots))).flat();
        for (const slot of new Set(busy.slice(0, 4))) {
          const owner = await ownerOf(slot);
          await moveSlot(slot, random.pick(primaries.filter((node) => node !== owner)));
        }
        // A replica learns of a move by gossip, and a crash before that would lose the slot's new owner.
        await sleep(2_000);
      },
    },
  };
}

export function startServers(topology: Topology, durability: string): Promise<Servers> {
  const args = ['--appendonly', 'yes', '--appendfsync', durability === 'fsync' ? 'always' : 'no'];
  return { standalone, sentinel, cluster }[topology](args);
}
