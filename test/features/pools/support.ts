import { input, range } from '../../core/shorthand.js';

export const POOL = 'work';

/** Sends each of `count` new sessions its own id, one after another. */
export async function flood(baton, prefix: string, count: number, options = {}) {
  for (const n of range(count)) {
    const id = `${prefix}${n}`;
    await (await baton.create({ id })).send(input(id), { pool: POOL, ...options });
  }
}

/** A handler that notes each input in `served`, and acknowledges it after `work`. */
export const noting =
  (served: string[], work: (id: string) => unknown = () => undefined) =>
  async (lease) => {
    for await (const { seq, event } of lease.inbox()) {
      served.push(event.content);
      await work(event.content);
      await lease.ack(seq);
    }
  };

/** Work that goes on until it is let go, and a count of how much of it has been under way at once. */
export function gate() {
  const waiting = new Map<string, () => void>();
  const state = {
    most: 0,
    open: false,
    running: () => [...waiting.keys()],
    async work(id: string) {
      if (state.open) return;
      const finished = new Promise<void>((resolve) => waiting.set(id, resolve));
      state.most = Math.max(state.most, waiting.size);
      await finished;
    },
    finish(id = state.running()[0]) {
      waiting.get(id)?.();
      waiting.delete(id);
    },
    finishAll() {
      state.open = true;
      for (const id of state.running()) state.finish(id);
    },
  };
  return state;
}
