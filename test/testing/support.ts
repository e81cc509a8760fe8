import { onTestFinished } from 'vitest';
import { startTestFleet } from '../../src/testing/index.js';
import { redisUrl } from '../support/servers.js';

export const [MINUTE, HOUR] = [60_000, 3_600_000];
export const POOL = { pool: 'chat' };
export const PROMPT = { type: 'prompt', content: 'Hello' };
export const says = (content) => ({ type: 'llm_response', content });

/** A fleet on the Redis that the tests share, with a session of its pool, and with an agent if there is a handler. */
export async function fleetWith(handler?, options = {}) {
  const fleet = await startTestFleet({ redis: redisUrl() });
  onTestFinished(() => fleet.close());
  if (handler) fleet.baton.agent({ ...POOL, ...options }, handler);
  return { fleet, baton: fleet.baton, session: await fleet.baton.create({ id: 's', ...POOL }) };
}
