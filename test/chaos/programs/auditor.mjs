// Sets the run up. After the faults it waits for the work to end, and writes down what Baton shows then, and what it
// shows after a restore into an empty Redis. It judges nothing.
import { on } from 'node:events';
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { restore, workOnce } from 'agent-baton/workers';
import { answer } from './client.mjs';
import { digest, refused } from './history.mjs';
import { join, seat } from './seat.mjs';

const PATIENT = { timeoutMs: 30_000, durability: 'primary' };
const baton = await join(PATIENT);

async function everySession(from) {
  const all = [];
  let cursor;
  do {
    const page = await from.list({ limit: 200, cursor });
    all.push(...page.sessions);
    cursor = page.cursor;
  } while (cursor);
  return all;
}

function isBusy({ holder, status, pendingInput, question, lineage }) {
  if (holder || question || status === 'locked') return true;
  return lineage ? ['pending', 'active'].includes(lineage.status) : pendingInput || status === 'active';
}

async function describe(from) {
  const sessions = {};
  for (const { cold: _, ...info } of await everySession(from)) {
    const session = from.session(info.id);
    const view = { info, records: [], pending: [] };
    sessions[info.id] = view;
    try {
      for await (const record of session.read()) view.records.push(digest(record));
      for await (const { seq } of session.pendingInput()) view.pending.push(seq);
      view.report = await session.report();
    } catch (error) {
      view.error = error.message;
    }
  }
  return { sessions, settings: await from.project().settings().catch(String) };
}

const STEPS = {
  /** Answers what people would, and nothing else: the rest must end by itself. */
  async settle({ withinMs }) {
    let last;
    for (const deadline = Date.now() + withinMs; Date.now() < deadline; await sleep(seat.ttlMs / 2)) {
      const sessions = await everySession(baton).catch(refused);
      if (!sessions) continue;
      for (const { id } of sessions.filter(({ question }) => question)) await answer(baton.session(id)).catch(refused);
      const now = sessions.map(({ lastSeq }) => lastSeq).join();
      if (now === last && !sessions.some(isBusy) && (await baton.offers()).length === 0) return;
      last = now;
    }
  },

  async audit({ emptyRedis, failedOver, path }) {
    // A restore takes the branch that was written last, so the one that Redis has must go on after a rollback.
    for (const { id } of failedOver ? await everySession(baton) : [])
      await baton.session(id).append({ type: 'closing' }).catch(refused);
    const { failures } = await workOnce(baton);
    const before = await describe(baton);
    const second = await join({ ...PATIENT, redis: emptyRedis });
    const { damaged } = await restore(second, { skipDamaged: true });
    writeFileSync(path, JSON.stringify({ failures, damaged, before, after: await describe(second) }));
  },
};

await baton.project().configure({ retention: { coldAfterMs: 3_000 } });
process.send('ready');
for await (const [{ step, ...options }] of on(process, 'message')) {
  await STEPS[step](options);
  process.send(step);
}
