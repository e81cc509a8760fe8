import { z } from 'zod';
import { type Route, route, SESSION } from '../route.js';
import { actor, dueTime, event, name, time } from '../schemas.js';

const TIMERS = `${SESSION}/timers`;

export const timerRoutes: Route[] = [
  route({
    name: 'setTimer',
    summary: 'Have input arrive later, in place of any timer of this name.',
    method: 'POST',
    path: TIMERS,
    scope: 'write',
    keyed: true,
    body: z.strictObject({
      name,
      event,
      afterMs: z.number().nonnegative().optional().describe('Give this or `at`.'),
      at: dueTime.optional(),
      pool: name.optional(),
      actor: actor.optional(),
    }),
    answer: z.object({ at: time }),
    handle: ({ session, body: { name, event, at, ...options }, idempotencyKey }) =>
      session.timers.set(name, event, { ...options, at: at === undefined ? at : new Date(at), idempotencyKey }),
  }),
  route({
    name: 'listTimers',
    summary: 'The timers that have yet to fire, earliest first.',
    method: 'GET',
    path: TIMERS,
    scope: 'session',
    answer: z.object({ timers: z.array(z.object({ name, at: time, pool: name.optional(), event })) }),
    handle: async ({ session }) => ({ timers: await session.timers.list() }),
  }),
  route({
    name: 'clearTimer',
    summary: 'Clear a timer.',
    method: 'POST',
    path: `${TIMERS}/clear`,
    scope: 'write',
    keyed: true,
    body: z.strictObject({ name, actor: actor.optional() }),
    answer: z.object({ cleared: z.boolean().describe('Whether there was one that had yet to fire.') }),
    handle: ({ session, body: { name, actor }, idempotencyKey }) =>
      session.timers.clear(name, { actor, idempotencyKey }),
  }),
];
