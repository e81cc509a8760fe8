import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Registry } from 'prom-client';
import type { Baton } from '../index.js';
import { BatonError, messageOf } from '../util/errors.js';

type Answer = [status: number, body: string, type?: string];

async function answer(path: string, baton: Baton, metrics: Registry): Promise<Answer> {
  if (path === '/healthz') return [200, 'ok\n'];
  if (path === '/metrics') return [200, await metrics.metrics(), metrics.contentType];
  if (path !== '/readyz') return [404, 'Try /metrics, /healthz or /readyz.\n'];
  return (await baton.ready()) ? [200, 'ok\n'] : [503, 'Redis has lost its data. Run `baton restore`.\n'];
}

/** Serves a worker's /metrics, /healthz (the process is alive) and /readyz (Redis takes writes). */
export async function serveHealth(
  baton: Baton,
  metrics: Registry,
  { host, port }: { host: string; port: number },
): Promise<{ port: number; close(): void }> {
  const server = createServer(async (request, response) => {
    const [path = ''] = (request.url ?? '').split('?');
    const unavailable = (error: unknown): Answer => [503, `${messageOf(error)}\n`];
    const [status, body, type = 'text/plain; charset=utf-8'] = await answer(path, baton, metrics).catch(unavailable);
    response.writeHead(status, { 'content-type': type }).end(body);
  });
  await once(server.listen(port, host), 'listening').catch((cause: unknown) => {
    throw new BatonError('UNAVAILABLE', `Cannot serve metrics (${messageOf(cause)}). Choose another --metrics-port.`);
  });
  return { port: (server.address() as AddressInfo).port, close: () => server.close().closeAllConnections() };
}
