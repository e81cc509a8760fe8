// The writes that both owners and outsiders make.
import { setTimeout as sleep } from 'node:timers/promises';
import { call, fresh, refused, write } from './history.mjs';
import { POOL, random, seat } from './seat.mjs';

/** One to three events that say which call and which lease they came from. */
export function batch(fields) {
  const [op, count] = [fresh(), random.between(1, 3)];
  const events = Array.from({ length: count }, (_, part) => ({ type: 'note', op, part, ...fields }));
  return { asked: { op, count }, events };
}

export function append(lease) {
  const { asked, events } = batch({ fence: lease.fence, text: 'é'.repeat(random.between(0, 200)) });
  return write('append', lease.session, asked, (options) => lease.append(events, options));
}

/** Several appends at once, which must keep their order. */
export async function burst(lease) {
  const appends = Array.from({ length: random.between(1, 4) }, () => batch({ fence: lease.fence }));
  const outcomes = await Promise.allSettled(
    appends.map(({ asked, events }, index) =>
      call('append', lease.session, { ...asked, behind: appends[index - 1]?.asked.op }, () => lease.append(events)),
    ),
  );
  const failure = outcomes.find(({ status }) => status === 'rejected');
  if (failure) throw failure.reason;
}

/** The options of a handoff whose preparation may be slow, outlast its lock or fail. */
export function terms(session, op) {
  const [prepareMs, fails] = [random.between(0, 400), random.chance(0.2)];
  const prepare = async () => {
    await sleep(prepareMs);
    if (fails) throw new Error('planned');
    await call('prepared', session, { handoff: op }, () => ({}));
  };
  const prepares = random.chance(0.7);
  return {
    asked: { op, prepares },
    options: { note: op, timeoutMs: random.pick([60, 150, 600]), ...(prepares && { prepare }) },
  };
}

export function recipient() {
  const actor = { kind: 'agent', id: `agent-${random.between(1, 3)}` };
  return random.pick([{ actor }, { pool: POOL }, { pool: POOL }, { host: `${random.pick(seat.hosts)}-1` }]);
}

export async function handOn(lease) {
  const { asked, options } = terms(lease.session, fresh());
  const handoff = () => lease.handoff({ to: recipient(), ...options });
  await call('handoff', lease.session, { ...asked, version: lease.ownerVersion }, handoff).catch(refused);
}
