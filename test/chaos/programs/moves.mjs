// The calls that agents, the crowd and errands share.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { attempt, call, fresh, granted, happened, refused, write } from './history.mjs';
import { POOL, random, seat } from './seat.mjs';

export const info = (session) => attempt('info', session, {}, () => session.info());

export function create(baton, id, options, asked = {}) {
  const op = fresh();
  const request = () => baton.create({ id, ...options, metadata: { op, ...options.metadata } });
  return attempt('create', baton.session(id), { op, ...asked }, request);
}

/** Resolves what `archived` needs. */
export async function send(session, task, terms) {
  const [op, since] = [fresh(), Date.now()];
  const input = { type: 'task', op, part: 0, task };
  return {
    op,
    since,
    ...(await write('send', session, { op, count: 1 }, (options) => session.send(input, { ...terms, ...options }))),
  };
}

export async function acquire(session, options) {
  const terms = { ttlMs: seat.ttlMs, waitMs: 300, ...options };
  const lease = await attempt('acquire', session, {}, () => session.acquire(terms));
  await granted(lease, terms);
  return lease;
}

/** The last seq in the names of a session's files. */
function lastSeqOnDisk({ tenant, id }) {
  const parent = join(seat.archive, tenant);
  const folders = readdirSync(parent).filter((name) => name.startsWith(`${id}.`));
  const files = folders.flatMap((folder) => readdirSync(join(parent, folder)));
  return Math.max(0, ...files.map((file) => Number(/^\d+-(\d+)-.*\.jsonl$/.exec(file)?.[1] ?? 0)));
}

/** Waits until the archive has a write, and looks at once whether that is so. The session must not be deleted. */
export function archived(session, { op, since, lastSeq }) {
  return call('archived', session, { of: op, since, lastSeq }, async () => {
    await session.archived(lastSeq, { timeoutMs: 2_000 });
    return { onDisk: lastSeqOnDisk(session) };
  });
}

/** One to three events that say which call and which lease they came from. */
export function batch(fields) {
  const [op, count] = [fresh(), random.between(1, 3)];
  const events = Array.from({ length: count }, (_, part) => ({ type: 'note', op, part, ...fields }));
  return { asked: { op, count }, events };
}

/** Appends events as one batch that says which call and which lease it came from. Resolves what `archived` needs. */
export async function appendEvents(lease, events, { key, ...conditions } = {}) {
  const { fence, session } = lease;
  const [op, since] = [fresh(), Date.now()];
  const marked = events.map((event, part) => ({ ...event, op, part, fence }));
  const asked = { op, count: events.length, values: Object.keys(conditions.values ?? {}).length, fence };
  const request = (options) => lease.append(marked, { ...conditions, ...options });
  return { op, since, ...(await write('append', session, asked, request, { key })) };
}

export function append(lease, options) {
  const note = { type: 'note', text: 'é'.repeat(random.between(0, 200)) };
  return appendEvents(lease, Array(random.between(1, 3)).fill(note), options);
}

/** Several appends at once, which must keep their order. */
export async function burst(lease) {
  const appends = Array.from({ length: random.between(1, 4) }, () => batch({ fence: lease.fence }));
  const outcomes = await Promise.allSettled(
    appends.map(({ asked, events }, index) =>
      call('append', lease.session, { ...asked, fence: lease.fence, behind: appends[index - 1]?.asked.op }, () =>
        lease.append(events),
      ),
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
    await happened('prepared', session, { handoff: op });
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
