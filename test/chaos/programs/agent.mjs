// What a host does with a session of its pool: the task in each input, and then one `done` with the acknowledgement.
import { setTimeout as sleep } from 'node:timers/promises';
import { call, fresh, granted, write } from './history.mjs';
import { append, burst, handOn, terms } from './moves.mjs';
import { POOL, random } from './seat.mjs';

const CHILD_INPUT = { type: 'task', task: 'report' };

const declined = (error) => {
  const final = ['HANDOFF_REJECTED', 'HANDOFF_TIMEOUT', 'CAPACITY_EXCEEDED', 'ALREADY_EXISTS', 'INVALID_TRANSITION'];
  if (!final.includes(error.code)) throw error;
};

const TASKS = {
  reply: (lease) =>
    lease.run(async () => {
      await append(lease);
      await sleep(random.between(0, 250));
      await burst(lease);
    }),

  handoff: append,

  // Named for its input, so that the next owner repeats this spawn and makes no second child.
  spawn(lease, input) {
    const op = `child-${input.op}`;
    const spawn = () => lease.spawn({ name: op, pool: POOL, input: CHILD_INPUT });
    return call('spawn', lease.session, { op }, spawn, () => ({})).catch(declined);
  },

  broadcast(lease) {
    const { asked, options } = terms(lease.session, fresh());
    const to = ['left', 'right'].map((id) => ({ actor: { kind: 'agent', id }, pool: POOL }));
    const broadcast = () => lease.broadcast({ to, input: CHILD_INPUT, ...options });
    return call('broadcast', lease.session, { ...asked, children: to.length }, broadcast).catch(declined);
  },

  ask(lease) {
    const op = fresh();
    const question = { id: op, prompt: 'Go on?', timeoutMs: random.pick([300, 1_500, undefined]) };
    return write('ask', lease.session, { op }, (options) => lease.ask({ ...question, ...options }));
  },

  async report(lease) {
    await TASKS.reply(lease);
    await lease.report({ narrative: 'Done.' }).catch(declined);
  },
};

export async function serve(lease) {
  await granted(lease);
  for await (const { seq, event } of lease.inbox()) {
    try {
      await TASKS[event.task]?.(lease, event);
    } catch (error) {
      // A cancelled run has acknowledged its input.
      if (error.code === 'CANCELLED') continue;
      throw error;
    }
    const op = fresh();
    const done = { type: 'done', op, part: 0, fence: lease.fence, input: seq };
    await write('append', lease.session, { op, count: 1 }, (options) => lease.append(done, { ack: seq, ...options }));
    if (event.task === 'handoff') await handOn(lease);
  }
}
