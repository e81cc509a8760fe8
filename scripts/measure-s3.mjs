// `npm run bench:s3 -- [MB]`: the peak memory of a process that streams a large file to MinIO, back, and through a copy.
import { createHash, randomBytes } from 'node:crypto';
import { S3Storage } from '../dist/src/archive/s3.js';

const CHUNK_BYTES = 100_000;
const [megabytes = '200', url] = process.argv.slice(2);

async function measure() {
  const storage = new S3Storage({ url });
  const [sent, received] = [createHash('sha256'), createHash('sha256')];
  async function* source() {
    for (let bytes = 0; bytes < Number(megabytes) * 1e6; bytes += CHUNK_BYTES) {
      const chunk = randomBytes(CHUNK_BYTES);
      sent.update(chunk);
      yield chunk;
    }
  }
  const report = (step) =>
    console.log(`${step}: peak ${Math.round((process.resourceUsage().maxRSS * 1024) / 1e6)} MB resident`);
  report('before');
  await storage.write('first', source());
  report(`wrote ${megabytes} MB`);
  await storage.write('copy', storage.read('first'));
  report('copied it');
  for await (const chunk of storage.read('copy')) received.update(chunk);
  report('read the copy');
  if (sent.digest('hex') !== received.digest('hex')) throw new Error('The copy differs from what was written.');
}

if (url) await measure();
else {
  // The measured process is a plain one, without the TypeScript loader that this one needs.
  const { startMinio, stopAll } = await import('../test/support/servers.ts');
  const { node } = await import('./lib/run.mjs');
  const minio = await startMinio();
  process.exitCode = await node([process.argv[1], megabytes, minio.url], { env: minio.env });
  await stopAll();
}
