import { join } from 'node:path';
import type { S3 } from '@aws-sdk/client-s3';
import { cached, condaPackage, install } from '../../src/local-redis/cache.js';
import { LOOPBACK, launch } from '../../src/local-redis/server.js';
import { type ServerProcess, startProcess } from './redis-node.js';
import { until } from './until.js';

const MINIO = condaPackage('minio', 'minio', 'minio-server');
const BUCKET = 'baton-test';

/** Why tests that need MinIO must be skipped here, if they must. */
export const minioMissing: string | undefined =
  cached(MINIO) || MINIO.installer() ? undefined : 'MinIO comes from conda-forge, and there is no conda client here';

export interface Minio extends ServerProcess {
  /** An empty bucket as an archive URL, with the endpoint in it. */
  url: string;
  endpoint: string;
  bucket: string;
  credentials: { accessKeyId: string; secretAccessKey: string };
  /** The credentials as variables, for a child process. */
  env: Record<string, string>;
  client(): S3;
}

export async function startMinio(): Promise<Minio> {
  const path = await install(MINIO, console.error);
  const credentials = { accessKeyId: 'testkey', secretAccessKey: 'testsecret' };
  const server = await startProcess(async (port, dir) => async () => {
    const env = {
      HOME: dir,
      MINIO_ROOT_USER: credentials.accessKeyId,
      MINIO_ROOT_PASSWORD: credentials.secretAccessKey,
      MINIO_UPDATE: 'off',
      MINIO_BROWSER: 'off',
      MINIO_CALLHOME_ENABLE: 'off',
    };
    const args = ['server', join(dir, 'data'), '--address', `${LOOPBACK}:${port}`];
    return launch(path, args, /API: http/, { env, scratch: dir });
  });
  const endpoint = `http://${LOOPBACK}:${server.port}`;
  // Every test file imports this one, and few need the SDK.
  const { openClient } = await import('../../src/archive/s3-client.js');
  const settings = { bucket: BUCKET, prefix: '', region: 'us-east-1', timeoutMs: 10_000, attempts: 1 };
  const client = await openClient({ ...settings, endpoint: new URL(endpoint), credentials });
  await until(() => client.createBucket({ Bucket: BUCKET }).catch(() => undefined));
  return Object.assign(server, {
    url: `s3://${BUCKET}/archive?endpoint=${endpoint}`,
    endpoint,
    bucket: BUCKET,
    credentials,
    env: { AWS_ACCESS_KEY_ID: credentials.accessKeyId, AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey },
    client: () => client,
  });
}
