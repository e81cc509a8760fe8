import { Redis } from 'ioredis';
import { LOOPBACK } from '../../src/local-redis/server.js';
import { tracked } from './cleanup.js';
import {
  addresses,
  ask,
  type Flavour,
  REPLICATION,
  type RedisNode,
  says,
  startNode,
  startNodes,
} from './redis-node.js';
import { PASSWORD, type SecurityOptions, securityOf } from './security.js';
import { until } from './until.js';

const NAME = 'baton';
const SENTINEL_ACL = [
  `user watcher on >${PASSWORD} &* +@connection +subscribe +sentinel|get-master-addr-by-name +sentinel|sentinels`,
  `sentinel auth-user ${NAME} admin`,
  `sentinel auth-pass ${NAME} admin`,
  'sentinel sentinel-user admin',
  'sentinel sentinel-pass admin',
];

export interface RedisSentinel {
  url: string;
  /** The first master, then its two replicas. */
  nodes: RedisNode[];
  sentinels: RedisNode[];
  /** A raw connection that follows the master. */
  client(): Redis;
  /** The node that the sentinels name now. */
  master(): Promise<RedisNode>;
  /** Has the sentinels promote a replica, and returns it. For a crash, kill `master()` and wait for another. */
  failover(): Promise<RedisNode>;
  stop(): Promise<void>;
}

export async function startSentinel({
  flavour,
  args,
  ...options
}: SecurityOptions & {
  flavour?: Flavour;
  args?: string[];
} = {}): Promise<RedisSentinel> {
  const { clientOptions, ...security } = await securityOf(options);
  const dataConfig = (port: number) => [...REPLICATION, ...security.config(port), ...security.replication];
  const nodes: RedisNode[] = [];
  const sentinels: RedisNode[] = [];
  let client: Redis | undefined;
  const stop = tracked(() => {
    client?.disconnect();
    return Promise.all([...sentinels, ...nodes].map((node) => node.stop()));
  });

  async function form() {
    const first = await startNode({ flavour, args, clientOptions, config: dataConfig });
    nodes.push(first);
    const replicas = await startNodes(2, {
      flavour,
      args,
      clientOptions,
      config: (port) => [...dataConfig(port), `replicaof ${LOOPBACK} ${first.port}`],
    });
    nodes.push(...replicas);
    // A sentinel learns of replicas from its first look at the master, and looks again only after ten seconds.
    for (const replica of replicas) await until(() => says(replica, 'master_link_status:up', 'INFO', 'replication'));
    const config = (port: number) => [
      ...security.config(port),
      `sentinel monitor ${NAME} ${LOOPBACK} ${first.port} 2`,
      `sentinel down-after-milliseconds ${NAME} 1000`,
      `sentinel failover-timeout ${NAME} 3000`,
      `sentinel parallel-syncs ${NAME} 2`,
      ...(options.acl ? SENTINEL_ACL : []),
    ];
    sentinels.push(...(await startNodes(3, { flavour, args: ['--sentinel'], clientOptions, config })));
    for (const sentinel of sentinels) await until(() => says(sentinel, 'slaves=2,sentinels=3', 'INFO', 'sentinel'));
  }

  async function namedBy(sentinel: RedisNode) {
    const address = (await ask(sentinel, 'SENTINEL', 'GET-MASTER-ADDR-BY-NAME', NAME)) as string[] | undefined;
    return nodes.find(({ port }) => port === Number(address?.[1]));
  }

  /** Waits until the sentinels that answer agree. */
  const master = () =>
    until(async () => {
      const named = new Set((await Promise.all(sentinels.map(namedBy))).filter(Boolean));
      return named.size === 1 && [...named][0];
    });

  async function failover() {
    const old = await master();
    const replacement = async () => {
      const now = await master();
      return now !== old && now;
    };
    return until(
      async () => {
        for (const sentinel of sentinels) {
          if (await ask(sentinel, 'PING')) {
            await ask(sentinel, 'SENTINEL', 'FAILOVER', NAME);
            break;
          }
        }
        return until(replacement, { timeoutMs: 4_000, intervalMs: 50 });
      },
      { timeoutMs: 40_000, what: 'the sentinels to name a new master' },
    );
  }

  await form().catch(async (error) => {
    await stop();
    throw error;
  });
  return {
    url: security.url(
      '+sentinel',
      `${addresses(sentinels)}/${NAME}`,
      options.acl ? { sentinelUsername: 'watcher', sentinelPassword: PASSWORD } : {},
    ),
    nodes,
    sentinels,
    client() {
      const { username, password, tls } = clientOptions;
      const settings = {
        ...clientOptions,
        sentinelUsername: username,
        sentinelPassword: password,
        sentinelTLS: tls,
        enableTLSForSentinelMode: tls !== undefined,
        name: NAME,
        sentinels: sentinels.map(({ port }) => ({ host: LOOPBACK, port })),
        failoverDetector: true,
      };
      client ??= new Redis(settings).on('error', () => undefined);
      return client;
    },
    master,
    failover,
    stop,
  };
}
