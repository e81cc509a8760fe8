import { LOOPBACK } from '../../src/local-redis/server.js';
import { type Flavour, REPLICATION, type RedisNode, startNode } from './redis-node.js';
import { type SecurityOptions, securityOf } from './security.js';

export interface StandaloneOptions extends SecurityOptions {
  flavour?: Flavour;
  /** For the server, such as `['--appendonly', 'yes']`. Without that, a restart empties it. */
  args?: string[];
}

export async function startStandalone({ flavour, args, ...options }: StandaloneOptions = {}): Promise<RedisNode> {
  const { clientOptions, config, url } = await securityOf(options);
  return startNode({
    flavour,
    args,
    clientOptions,
    config: (port) => [...REPLICATION, ...config(port)],
    url: (port) => url('', `${LOOPBACK}:${port}`),
  });
}
