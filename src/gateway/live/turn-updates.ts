import type { TurnUpdate } from '../../index.js';
import type { Outlet } from '../http/outlet.js';
import { keepAlive } from './sse.js';

/** The id of the last event. An `EventSource` sends it back when it reconnects, and stops at the 204 that it gets. */
export const ENDED_ID = 'ended';

/** Every connection has the turn from its beginning, so `reset` tells a reader that comes back to drop what it has. */
export async function sendUpdates(updates: AsyncIterable<TurnUpdate>, outlet: Outlet): Promise<void> {
  const timer = keepAlive(outlet);
  try {
    outlet.write(`retry: 1000\ndata: {"type":"reset"}\n\n`);
    for await (const update of updates) {
      outlet.write(`${update.type === 'ended' ? `id: ${ENDED_ID}\n` : ''}data: ${JSON.stringify(update)}\n\n`);
      if (outlet.full) await outlet.drained();
    }
  } finally {
    clearInterval(timer);
  }
}
