import { z } from 'zod';
import type { Lease, Report } from '../../index.js';
import { type Route, route, SESSION } from '../route.js';
import { child, name, newestLease, opaque } from '../schemas.js';

export const delegationRoutes: Route[] = [
  route({
    name: 'spawnChild',
    summary: 'Start a sub-session, unless there is one of that name. Its report comes as input.',
    method: 'POST',
    path: `${SESSION}/children`,
    scope: 'write',
    lease: 'required',
    body: child.extend({ name }),
    status: 201,
    answer: z.object({ session: name, lease: newestLease }),
    handle: async ({ lease, body }) => ({
      session: (await (lease as Lease).spawn(body)).id,
      lease: (lease as Lease).token,
    }),
  }),
  route({
    name: 'reportToParent',
    summary: "End a sub-session's work, and tell its parent.",
    method: 'POST',
    path: `${SESSION}/report`,
    scope: 'write',
    lease: 'required',
    keyed: true,
    body: z.strictObject({
      report: opaque<Partial<Report>>('Any of `outcome`, `narrative`, `decisions` and `deliverables`.').optional(),
    }),
    empty: 'The report is sealed.',
    handle: ({ lease, body, idempotencyKey }) => (lease as Lease).report(body.report, { idempotencyKey }),
  }),
];
