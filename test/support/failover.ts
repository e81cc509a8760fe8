import { onTestFinished } from 'vitest';
import { startProxy } from './proxy.js';
import { says } from './redis-node.js';
import { startStandalone } from './servers.js';
import { until } from './until.js';

/** A primary and its replica behind one address, as a managed Redis has. */
export async function startFailover() {
  const primary = await startStandalone();
  const replica = await startStandalone({ args: ['--replicaof', '127.0.0.1', String(primary.port)] });
  await until(() => says(primary, 'state=online', 'INFO', 'replication'));
  const proxy = await startProxy(primary.url);
  onTestFinished(proxy.stop);
  return {
    url: proxy.url,
    /** The replica has all that was written so far, and gets nothing more. */
    async cutOff() {
      await primary.client().set('last', '');
      await until(() => replica.client().exists('last'));
      await replica.client().replicaof('NO', 'ONE');
    },
    async promote() {
      proxy.retarget(replica.url);
      await primary.kill();
    },
  };
}
