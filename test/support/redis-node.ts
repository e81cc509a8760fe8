import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis, type RedisOptions } from 'ioredis';
import { condaPackage, DEBIAN_REDIS } from '../../src/local-redis/cache.js';
import type { Guarded } from '../../src/local-redis/guarded.js';
import { RedisSearch } from '../../src/local-redis/programs.js';
import { LOOPBACK, launch, onFreePort, REDIS_READY } from '../../src/local-redis/server.js';
import { tracked } from './cleanup.js';

export type Flavour = 'default' | 'redis7' | 'redis8' | 'valkey';

/** One server process. It keeps its port and its folder over restarts. */
export interface ServerProcess {
  readonly pid: number;
  readonly port: number;
  readonly dir: string;
  /** Sends a signal. For SIGKILL (the default) and SIGTERM, resolves once the process is gone. */
  kill(signal?: NodeJS.Signals): Promise<void>;
  /** Kills it with SIGKILL if it still runs, and starts it again. */
  restart(): Promise<void>;
  stop(): Promise<void>;
}

export interface RedisNode extends ServerProcess {
  readonly url: string;
  /** A raw connection with every right: the same one until the next restart. `stop` closes it. */
  client(): Redis;
}

const FLAVOURS = {
  default: {},
  redis7: {
    version: /^7\.0\./,
    names: ['redis-server'],
    packages: [condaPackage('redis7', 'redis-server', 'redis-server=7.0'), DEBIAN_REDIS],
  },
  redis8: {
    version: /^8\./,
    names: ['redis-server'],
    packages: [condaPackage('redis8', 'redis-server', 'redis-server=8')],
  },
  valkey: { names: ['valkey-server'], packages: [condaPackage('valkey', 'valkey-server', 'valkey-server')] },
};
const programs = new Map<Flavour, Promise<string>>();

export async function findProgram(flavour: Flavour): Promise<string> {
  const { version, names, packages } = {
    version: undefined,
    names: undefined,
    packages: undefined,
    ...FLAVOURS[flavour],
  };
  const search = new RedisSearch(console.error, version && ((found) => version.test(found)));
  const program = (await search.onPath(names)) ?? (await search.privateCopy(packages));
  if (!program) throw new Error(`No server of the flavour ${flavour}. ${search.failure().message}`);
  return program.path;
}

/** Starts a server in a new folder on a free port. `prepare` gives the function that launches it, now and on a restart. */
export async function startProcess(
  prepare: (port: number, dir: string) => Promise<() => Promise<Guarded>>,
): Promise<ServerProcess> {
  const dir = await mkdtemp(join(tmpdir(), 'baton-server-'));
  let running: Guarded | undefined;
  const stop = tracked(async () => {
    await running?.stop('SIGKILL');
    await rm(dir, { recursive: true, force: true, maxRetries: 3 });
  });
  return onFreePort(async (port) => {
    const start = await prepare(port, dir);
    running = await start();
    return {
      get pid() {
        return running?.child.pid as number;
      },
      port,
      dir,
      async kill(signal: NodeJS.Signals = 'SIGKILL') {
        if (signal === 'SIGKILL' || signal === 'SIGTERM') await running?.stop(signal);
        else running?.child.kill(signal);
      },
      async restart() {
        await running?.stop('SIGKILL');
        running = await start();
      },
      stop,
    };
  }).catch(async (error) => {
    await stop();
    throw error;
  });
}

export interface NodeOptions {
  flavour?: Flavour;
  /** Lines of its configuration file, which the server may rewrite. */
  config?: (port: number) => string[] | Promise<string[]>;
  args?: string[];
  clientOptions?: RedisOptions;
  url?: (port: number) => string;
}

export async function startNode({
  flavour = 'default',
  config,
  args = [],
  clientOptions,
  url,
}: NodeOptions): Promise<RedisNode> {
  const program = programs.get(flavour) ?? findProgram(flavour);
  programs.set(flavour, program);
  const path = await program;
  const server = await startProcess(async (port, dir) => {
    const file = join(dir, 'server.conf');
    await writeFile(file, [`bind ${LOOPBACK}`, `port ${port}`, ...((await config?.(port)) ?? []), ''].join('\n'));
    return () => launch(path, [file, ...args], REDIS_READY, { cwd: dir, scratch: dir });
  });

  let client: Redis | undefined;
  const { restart, stop } = server;
  const disconnect = () => {
    client?.disconnect();
    client = undefined;
  };
  return Object.assign(server, {
    url: url?.(server.port) ?? `redis://${LOOPBACK}:${server.port}`,
    client() {
      if (!client || client.status === 'end') {
        const options = { retryStrategy: () => 50, maxRetriesPerRequest: 3, disconnectTimeout: 0, ...clientOptions };
        client = new Redis({ host: LOOPBACK, port: server.port, ...options }).on('error', () => undefined);
      }
      return client;
    },
    restart() {
      disconnect();
      return restart();
    },
    stop: tracked(() => {
      disconnect();
      return stop();
    }),
  });
}

/** Starts `count` servers together. If one fails, the others are stopped. */
export async function startNodes(count: number, options: NodeOptions): Promise<RedisNode[]> {
  const results = await Promise.allSettled(Array.from({ length: count }, () => startNode(options)));
  const nodes = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
  const failure = results.find((result) => result.status === 'rejected');
  if (!failure) return nodes;
  await Promise.all(nodes.map((node) => node.stop()));
  throw failure.reason;
}

/** A node's answer to a command, or undefined when it is dead or paused. */
export async function ask(node: RedisNode, command: string, ...args: (string | number)[]): Promise<unknown> {
  let timer: NodeJS.Timeout | undefined;
  const silence = new Promise((resolve) => {
    timer = setTimeout(resolve, 1_000);
  });
  const answer = node.client().call(command, ...args);
  return Promise.race([answer.catch(() => undefined), silence]).finally(() => clearTimeout(timer));
}

export async function says(node: RedisNode, text: string, command: string, ...args: string[]): Promise<boolean> {
  return String(await ask(node, command, ...args)).includes(text);
}

export const addresses = (nodes: RedisNode[]): string => nodes.map(({ port }) => `${LOOPBACK}:${port}`).join(',');

/** Replicas sync at once, where a server would wait five seconds for more of them. */
export const REPLICATION = ['save ""', 'repl-diskless-sync-delay 0', 'repl-ping-replica-period 1'];
