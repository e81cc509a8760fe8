import { setTimeout as sleep } from 'node:timers/promises';
import type { FastifyInstance } from 'fastify';
import type { Baton } from '../../index.js';

/** A probe is answered within this time, and Redis is asked no more often, since anyone may probe. */
const PROBE_MS = 1_000;

/** `/healthz` says that the process answers, and `/readyz` that it can serve requests. */
export function serveHealth(app: FastifyInstance, baton: Baton): void {
  let probe = { at: -Infinity, ready: Promise.resolve(false) };

  app.get('/healthz', async () => ({ status: 'ok' }));
  app.get('/readyz', async (_, reply) => {
    const at = performance.now();
    if (at > probe.at + PROBE_MS)
      probe = { at, ready: Promise.race([baton.ready().catch(() => false), sleep(PROBE_MS, false, { ref: false })]) };
    return (await probe.ready) ? { status: 'ok' } : reply.code(503).send({ status: 'unavailable' });
  });
}
