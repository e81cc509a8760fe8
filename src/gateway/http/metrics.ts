import type { FastifyInstance } from 'fastify';
import { Counter, Gauge, type Registry } from 'prom-client';
import type { Waits } from './waits.js';

const REQUESTS = 'baton_gateway_requests_total';
const OPEN = 'baton_gateway_open_requests';

/** No label names a tenant or a session, since an admin of any tenant may read these. */
export function measure(app: FastifyInstance, waits: Waits, registry: Registry): void {
  for (const name of [REQUESTS, OPEN]) registry.removeSingleMetric(name);
  const registers = [registry];
  const labelNames = ['method', 'route', 'status'];
  const requests = new Counter({ name: REQUESTS, help: 'Requests that have been answered.', labelNames, registers });
  const open: Gauge = new Gauge({
    name: OPEN,
    help: 'Streams, downloads and long polls that are open.',
    registers,
    collect: () => open.set(waits.size),
  });
  app.addHook('onResponse', ({ method, routeOptions }, { statusCode }, done) => {
    requests.inc({ method, route: routeOptions.url ?? 'none', status: statusCode });
    done();
  });
}
