// `npm run bench:s3 -- [MB]`, against MinIO: the requests of an active session-hour, and the peak memory of a process
// that streams a large file there, back, and through a copy.
import { createHash, randomBytes } from 'node:crypto';
import { peakMegabytes } from '../bench/processes/peak.mjs';
import { S3Storage } from '../dist/src/archive/s3.js';

const CHUNK_BYTES = 100_000;
const FLUSHES_AN_HOUR = 60;
const [megabytes = '200', url] = process.argv.slice(2);

/** The workers are called when their intervals would end, so the hour need not be waited for. */
async function measureRequests(minio, redis) {
  const { connect } = await import('agent-baton');
  const { workOnce } = await import('agent-baton/workers');
  const { countRequests } = await import('../test/production/s3-requests.ts');
  const { endpoint, requestsOf } = await countRequests(minio);
  const archive = { url: `s3://${minio.bucket}/hour`, endpoint, credentials: minio.credentials };
  const baton = await connect({ redis: redis.url, archive });
  // The hourly sweep for abandoned uploads is no session's.
  await workOnce(baton);
  const report = async (step, work) => console.log(`${step}:`, await requestsOf(work));
  const lease = await (await baton.create()).acquire();
  const events = Array.from({ length: 60 }, () => ({ type: 'note', text: 'x'.repeat(1_000) }));

  await report('an hour on one lease, at 1 KB a second', async () => {
    for (let flushes = 0; flushes < FLUSHES_AN_HOUR; flushes++) {
      await lease.append(events);
      await workOnce(baton, { only: ['archiver'] });
    }
  });
  await report('its release and compaction', () => lease.release().then(() => workOnce(baton)));
  await report('a read of it all', async () => {
    for await (const _ of lease.session.read());
  });
  await report('idle', () => workOnce(baton));
  await baton.close();
}

async function measureMemory() {
  const storage = new S3Storage({ url });
  const [sent, received] = [createHash('sha256'), createHash('sha256')];
  async function* source() {
    for (let bytes = 0; bytes < Number(megabytes) * 1e6; bytes += CHUNK_BYTES) {
      const chunk = randomBytes(CHUNK_BYTES);
      sent.update(chunk);
      yield chunk;
    }
  }
  const report = (step) => console.log(`${step}: peak ${Math.round(peakMegabytes())} MB resident`);
  report('before');
  await storage.write('first', source());
  report(`wrote ${megabytes} MB`);
  await storage.write('copy', storage.read('first'));
  report('copied it');
  for await (const chunk of storage.read('copy')) received.update(chunk);
  report('read the copy');
  if (sent.digest('hex') !== received.digest('hex')) throw new Error('The copy differs from what was written.');
}

if (url) await measureMemory();
else {
  const { startMinio, startStandalone, stopAll } = await import('../test/support/servers.ts');
  const { node } = await import('./lib/run.mjs');
  const minio = await startMinio();
  await measureRequests(minio, await startStandalone());
  // The measured process is a plain one, without the TypeScript loader that this one needs.
  process.exitCode = await node([process.argv[1], megabytes, minio.url], { env: minio.env });
  await stopAll();
}
