import { devNull } from 'node:os';
import { startRedis } from '../../src/local-redis/index.js';

/** Vitest starts its workers after this, so they and their children inherit the environment. */
export default async function setup() {
  // A test gets no deployment of the developer's by default, and never asks a cloud for credentials.
  for (const name of Object.keys(process.env)) {
    if (/^(AWS_|BATON_(REDIS_URL|ARCHIVE|TENANT|NAMESPACE)$)/.test(name)) delete process.env[name];
  }
  Object.assign(process.env, {
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_CONFIG_FILE: devNull,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
  });

  const redis = await startRedis({ url: process.env.BATON_TEST_REDIS_URL, log: console.error });
  process.env.BATON_TEST_REDIS_URL = redis.url;
  return redis.stop;
}
