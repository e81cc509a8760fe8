import { setTimeout as sleep } from 'node:timers/promises';
import type { Reader } from '../core/log/log.js';
import { listHosts } from '../core/ownership/fleet.js';
import { unescapeName } from '../model/names.js';
import { offerTarget } from '../store/keys.js';
import type { SessionState } from '../store/testing-clock.js';
import { advanceAll, advanceSession } from '../store/testing-clock.js';
import { BatonError } from '../util/errors.js';

const POLL_MS = 5;
/** How long a host that is starting gets to announce itself. */
const NO_HOST_MS = 1_000;

const nameOf = ({ ref }: SessionState): string =>
  `Session ${JSON.stringify(ref.id)} of tenant ${JSON.stringify(ref.tenant)}`;
const targetOf = ({ offeredTo = '' }: SessionState): string =>
  offeredTo.replace(/:(.*)/, (_, name: string) => ` ${JSON.stringify(unescapeName(name))}`);

async function findUnserved(runtime: Reader, states: SessionState[]): Promise<SessionState | undefined> {
  const offered = states.filter(({ offeredTo }) => offeredTo);
  for (const tenant of new Set(offered.map(({ ref }) => ref.tenant))) {
    const targets = (await listHosts(runtime, tenant)).flatMap(({ host, pools }) => [
      offerTarget('host', host),
      ...pools.map((pool) => offerTarget('pool', pool)),
    ]);
    const unserved = offered.find(({ ref, offeredTo = '' }) => ref.tenant === tenant && !targets.includes(offeredTo));
    if (unserved) return unserved;
  }
  return undefined;
}

function noHost(state: SessionState): BatonError {
  const message = `${nameOf(state)} has work for ${targetOf(state)}, and no host serves that for this tenant. Start an agent before you advance.`;
  return new BatonError('UNAVAILABLE', message, { session: state.ref.id, reason: 'no_host' });
}

function stillBusy(busy: SessionState | undefined, timeoutMs: number): BatonError {
  const problem = !busy
    ? 'The sessions kept changing'
    : busy.holder
      ? `${nameOf(busy)} was still held by ${JSON.stringify(busy.holder)}`
      : `${nameOf(busy)} still had work for ${targetOf(busy)}`;
  const message = `${problem} after ${timeoutMs} ms. Look for a handler that never ends, work that always makes more, or a lease that the test holds. If it is only slow, pass a longer timeoutMs.`;
  return new BatonError('TURN_UNFINISHED', message, { session: busy?.ref.id, reason: 'timeout' });
}

/** Resolves how the sessions stand once none is held and none has work that is due. */
async function settle(runtime: Reader, timeoutMs: number): Promise<SessionState[]> {
  const deadline = performance.now() + timeoutMs;
  let servedAt = performance.now();
  let before: string | undefined;
  let lastBusy: SessionState | undefined;
  for (;;) {
    const states = await advanceAll(runtime.store);
    const busy = states.find(({ holder }) => holder) ?? states.find(({ offeredTo }) => offeredTo);
    // Sessions are read one by one, and work may pass to one that has been read. So two looks must agree.
    const seen = busy ? undefined : states.map(({ ref, lastSeq }) => `${ref.sid} ${lastSeq}`).join('\n');
    if (!busy && seen === before) return states;
    const firstIdleLook = !busy && before === undefined;
    [before, lastBusy] = [seen, busy ?? lastBusy];
    const unserved = await findUnserved(runtime, states);
    if (!unserved) servedAt = performance.now();
    else if (performance.now() > Math.min(servedAt + NO_HOST_MS, deadline)) throw noHost(unserved);
    if (performance.now() > deadline && !firstIdleLook) throw stillBusy(lastBusy, timeoutMs);
    if (busy) await sleep(POLL_MS);
  }
}

/** Goes from one due time to the next, so that what happens at each can set a time that is still within `ms`. */
export async function advanceClock(runtime: Reader, ms: number, timeoutMs: number): Promise<void> {
  for (let left = ms; ; ) {
    const waiting = (await settle(runtime, timeoutMs)).filter(({ times }) => times.length > 0);
    if (left === 0 || waiting.length === 0) return;
    const step = waiting.reduce((least, { times, now }) => Math.min(least, Math.min(...times) - now), left);
    await Promise.all(
      waiting.map(({ ref, times }) => advanceSession(runtime.store, ref, { move: { times, ms: step } })),
    );
    left -= step;
  }
}
