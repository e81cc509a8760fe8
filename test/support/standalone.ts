import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { RedisOptions } from 'ioredis';
import { run } from '../../src/cli/local-redis/guarded.js';
import { LOOPBACK } from '../../src/cli/local-redis/server.js';
import { scratchFolder } from './cleanup.js';
import { type Flavour, REPLICATION, type RedisNode, startNode } from './redis-node.js';

export interface StandaloneOptions {
  flavour?: Flavour;
  /** For the server, such as `['--appendonly', 'yes']`. Without that, a restart empties it. */
  args?: string[];
  /** TLS only, with a certificate of its own that the URL names. */
  tls?: boolean;
  /** Turns the default user off, and puts a user in the URL: with these rules, or with all but the admin commands. */
  acl?: boolean | string;
}

/** With characters that a URL must escape. */
const PASSWORD = 's3cret/p@ss';

export async function startStandalone({ flavour, args, tls, acl }: StandaloneOptions = {}): Promise<RedisNode> {
  const config = [...REPLICATION];
  const clientOptions: RedisOptions = {};
  if (acl) {
    const rules = acl === true ? '~* &* +@all -@admin' : acl;
    config.push('user default off', `user baton on >${PASSWORD} ${rules}`, 'user admin on >admin ~* &* +@all');
    Object.assign(clientOptions, { username: 'admin', password: 'admin' });
  }
  const files = tls ? await makeCertificate() : undefined;
  if (files) {
    config.push('port 0', 'tls-auth-clients no', `tls-cert-file "${files.cert}"`, `tls-key-file "${files.key}"`);
    clientOptions.tls = { ca: readFileSync(files.cert) };
  }
  const user = acl ? `baton:${encodeURIComponent(PASSWORD)}@` : '';
  const query = files ? `?ca=${encodeURIComponent(files.cert)}` : '';
  return startNode({
    flavour,
    args,
    clientOptions,
    config: (port) => (tls ? [...config, `tls-port ${port}`] : config),
    url: (port) => `${tls ? 'rediss' : 'redis'}://${user}${LOOPBACK}:${port}${query}`,
  });
}

async function makeCertificate() {
  const folder = scratchFolder();
  const files = { cert: join(folder, 'cert.pem'), key: join(folder, 'key.pem') };
  const request = 'req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost'.split(' ');
  const names = ['-addext', `subjectAltName=IP:${LOOPBACK},DNS:localhost`];
  await run('openssl', [...request, ...names, '-keyout', files.key, '-out', files.cert], 30_000);
  return files;
}
