// The people who talk to `baton.agent`. Each has a session, and sends, answers, stops, retries and sets timers.
import { setTimeout as sleep } from 'node:timers/promises';
import { attempt, call, fresh, refused, write } from './history.mjs';
import { create, info, send } from './moves.mjs';
import { random, seat, TENANTS, TURN_POOL } from './seat.mjs';

const PEOPLE = 2;
const PATIENCE_MS = 3_000;

/** An answer is its operation's name. It comes again, as from a second tab, when its question may have closed. */
export async function answerTurn(session, { id, prompt }) {
  const op = fresh();
  await write('answer', session, { op, prompt }, (options) => session.answer(id, op, options)).catch(refused);
}

async function answerAll(session) {
  const { questions } = await info(session);
  for (const question of questions) await answerTurn(session, question);
  await sleep(random.between(0, 300));
  if (questions.length > 0) await answerTurn(session, random.pick(questions));
}

async function interfere(session, turn, task) {
  await sleep(random.between(0, 500));
  if (task === 'wait' && random.chance(0.6)) await send(session, 'payment');
  if (!random.chance(task === 'steps' ? 0.8 : 0.2)) return;
  if (random.chance(0.3)) await send(session, 'order', { whenBusy: random.pick(['interrupt', 'reject']) });
  else await call('stop', session, { since: turn.since }, () => session.turns.stop({ turn: turn.lastSeq }));
}

async function follow(session, { lastSeq: turn, since }) {
  const describe = ({ status, reply }) => ({ status, to: reply[0]?.to });
  const wait = () => session.turns.wait(turn, { timeoutMs: PATIENCE_MS, untilWaiting: true });
  for (let left = 8; left > 0; left--) {
    const { status } = await call('outcome', session, { turn, since }, wait, describe);
    if (status === 'failed') await attempt('retry turn', session, { since }, () => session.turns.retry(turn));
    if (status !== 'waiting') return;
    await answerAll(session);
  }
}

function remind(session) {
  const [timer, afterMs] = [fresh(), random.between(1, 1_500)];
  const set = () => session.timers.set(timer, { type: 'task', task: 'order', timer }, { afterMs });
  return attempt('timer', session, { timer }, set);
}

const tasks = random.deal({ order: 2, approve: 2, wait: 1, steps: 2 });

async function converse(baton) {
  const id = `turns-${fresh().replace('.', '-')}`;
  const project = random.pick(['default', 'freezing']);
  const session = await create(baton, id, { pool: TURN_POOL, project, metadata: { errand: 'turns' } });
  for (let left = 3; left > 0 && Date.now() < seat.endsAt; left--) {
    const task = tasks.next().value;
    const turn = await send(session, task);
    await Promise.all([interfere(session, turn, task).catch(refused), follow(session, turn).catch(refused)]);
  }
  if (random.chance(0.5)) await remind(session);
}

export function runConversations(deployment) {
  const person = async () => {
    while (Date.now() < seat.endsAt) {
      await converse(deployment.tenant(random.pick(TENANTS))).catch(refused);
      await sleep(random.between(100, 400));
    }
  };
  return Promise.all(Array.from({ length: PEOPLE }, person));
}
