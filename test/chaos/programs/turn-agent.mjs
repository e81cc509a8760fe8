// The handler of `baton.agent`. Each step writes its effect in the history, which stands for the world outside Baton.
import { setTimeout as sleep } from 'node:timers/promises';
import { fresh, granted, happened } from './history.mjs';
import { random, seat } from './seat.mjs';

const planned = (final) => Object.assign(new Error('planned'), { code: 'PLANNED', final });

/** The calls of one run. A step's result names its input and its key, and what the handler receives is written down. */
function callsOf(turn) {
  const input = turn.input.op ?? turn.input.timer;
  const note = (kind, facts) => happened(kind, turn.session, { input, turn: turn.id, ...facts });
  const received = {};
  const receive = async (key, value) => {
    received[key] = value;
    // Nothing is awaited that would keep this write from admitting the next step.
    note('turn result', { key, value, fence: turn.lease.fence });
  };
  const effect = (key, { repeatable, after, ms = 150 }) => {
    const since = Date.now();
    return async ({ idempotencyKey, fence }) => {
      await note('turn effect', { key, idempotencyKey, fence, since, repeatable, after });
      await sleep(random.between(0, ms));
      if (repeatable && random.chance(0.1)) throw planned(false);
      return `${input} ${key} ${fresh()}`;
    };
  };
  return {
    reply: () => ({ type: 'reply', to: input, received }),
    async model(key) {
      const act = effect(key, { repeatable: true });
      const { content } = await turn.model(key, async (context) => ({
        content: [{ type: 'tool_use', id: `${input} ship`, name: 'ship', input: { plan: await act(context) } }],
        usage: { input: 3, output: 2 },
      }));
      await receive(key, content[0].input.plan);
    },
    async tool(key) {
      const call = { id: `${input} ${key}`, name: key, input: {} };
      await receive(key, await turn.tool(key, call, effect(key, { repeatable: true }), { repeatable: true }));
    },
    async step(key, options = {}) {
      try {
        await receive(key, await turn.step(key, effect(key, options), { repeatable: options.repeatable }));
        return key;
      } catch (error) {
        if (error.code !== 'STEP_INTERRUPTED') throw error;
      }
    },
    async ask(key) {
      received[key] = await turn.ask(key, { prompt: `${input} ${key}` });
    },
  };
}

const TASKS = {
  async order(turn, calls) {
    await calls.model('plan');
    await Promise.all([calls.tool('ship'), calls.step('charge', { ms: 700 })]);
    if (turn.attempt === 1 && random.chance(0.3)) throw planned(false);
    if (random.chance(0.2)) throw planned(true);
  },

  async approve(_, calls) {
    await Promise.all([calls.ask('small'), calls.ask('other')]);
    await calls.ask('large');
    await calls.step('refund', { ms: 700 });
  },

  async wait(turn, calls) {
    await calls.step('reserve');
    const payment = turn.waitFor('paid', { type: 'task', match: { task: 'payment' }, timeoutMs: 1_500 });
    await Promise.all([payment, turn.sleep('pause', 300)]);
    await calls.step('confirm');
  },

  /** Long enough to be stopped in the middle. */
  async steps(_, calls) {
    let after;
    for (let index = 0; index < 6; index++)
      after = await calls.step(`step ${index}`, { repeatable: index % 3 > 0, after });
  },
};

export async function runTurn(turn) {
  granted(turn.lease, seat);
  const calls = callsOf(turn);
  await TASKS[turn.input.task]?.(turn, calls);
  return calls.reply();
}
