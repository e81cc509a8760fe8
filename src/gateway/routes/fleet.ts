import { z } from 'zod';
import { BatonError } from '../../index.js';
import { type Route, route } from '../route.js';
import { name, seq, time } from '../schemas.js';

/** They name the pools of every tenant. */
const POOL_METRICS = /(?<=^|\n)(# \w+ )?baton_pool_[^\n]*\n?/g;

const host = z.object({
  host: name,
  pools: z.array(name),
  concurrency: seq,
  sessions: z.array(name),
  totals: z.object({ appends: seq, handoffs: seq, takeovers: seq }).describe('Counted since the host connected.'),
});

export const fleetRoutes: Route[] = [
  route({
    name: 'getFleet',
    summary: 'The live hosts, the sessions that wait for one, and how far the archive is behind.',
    method: 'GET',
    path: '/v1/fleet',
    scope: 'read',
    answer: z.object({
      now: time,
      hosts: z.array(host),
      offers: z.array(z.object({ session: name, target: z.string(), since: time })),
      lag: z.object({ sessions: seq, bytes: seq, seconds: z.number() }),
    }),
    async handle({ baton }) {
      const [hosts, offers, lag] = await Promise.all([baton.hosts(), baton.offers(), baton.lag()]);
      return { now: new Date().toISOString(), hosts, offers, lag };
    },
  }),
  route({
    name: 'getMetrics',
    summary: "This gateway's metrics, for Prometheus.",
    method: 'GET',
    path: '/metrics',
    scope: 'admin',
    acrossTenants: true,
    media: ['text/plain'],
    async handle({ caller, metrics, reply }) {
      if (!metrics) throw new BatonError('NOT_FOUND', 'This gateway serves no metrics. Give it the option `metrics`.');
      const text = await metrics.metrics();
      await reply.type(metrics.contentType).send(caller.tenants === 'all' ? text : text.replace(POOL_METRICS, ''));
    },
  }),
];
