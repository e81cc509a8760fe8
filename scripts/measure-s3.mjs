// `npm run bench:s3 -- [MB]`, against MinIO: the requests of an active session-hour, and the peak memory of a process
// that streams a large file there, back, and through a copy.
import { createHash, randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { S3Storage } from '../dist/src/archive/s3.js';

const CHUNK_BYTES = 100_000;
const SESSIONS = 10;
/** The workers' intervals are shortened alike, so that an hour passes in a minute. */
const MINUTE_MS = 1_000;
const [megabytes = '200', url] = process.argv.slice(2);

async function measureRequests(minio, redis) {
  const { connect } = await import('agent-baton');
  const { startWorkers } = await import('agent-baton/workers');
  const { countRequests } = await import('../test/production/s3-requests.ts');
  const { endpoint, requestsOf } = await countRequests(minio);
  const archive = { url: `s3://${minio.bucket}/hour`, endpoint, credentials: minio.credentials };
  const baton = await connect({ redis: redis.url, archive });
  const intervals = { flushMs: MINUTE_MS, compactAfterMs: MINUTE_MS, everyMs: Math.round(MINUTE_MS / 12) };
  const workers = startWorkers(baton, intervals);

  async function converse() {
    const lease = await (await baton.create()).acquire();
    for (const end = Date.now() + 60 * MINUTE_MS; Date.now() < end; await sleep(MINUTE_MS / 60))
      await lease.append({ type: 'note', text: 'x'.repeat(1_000) });
    await lease.release();
    // Time for the last flush and the compaction.
    await sleep(10 * MINUTE_MS);
  }
  const { marker, ...requests } = await requestsOf(() => Promise.all(Array.from({ length: SESSIONS }, converse)));
  for (const [kind, count] of Object.entries(requests)) console.log(`${count / SESSIONS} ${kind} a session-hour`);
  console.log(`${marker} GET of baton.json an hour, shared by the ${SESSIONS} sessions`);
  await workers.close();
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
