// What an agent does for each kind of input.
import { setTimeout as sleep } from 'node:timers/promises';
import { stepWithEffect } from './effects.mjs';
import { attempt, call, fresh, write } from './history.mjs';
import { append, appendEvents, burst, info, terms } from './moves.mjs';
import { POOL, random } from './seat.mjs';

export const MODEL_REQUEST = { prompt: 'Hello' };
const CHILD_INPUT = { type: 'task', task: 'report' };
const MODEL_OUTAGE_MS = 1_000;

const declined = (error) => {
  const final = ['HANDOFF_REJECTED', 'HANDOFF_TIMEOUT', 'CAPACITY_EXCEEDED', 'ALREADY_EXISTS', 'INVALID_TRANSITION'];
  if (!final.includes(error.code)) throw error;
};
const planned = () => Object.assign(new Error('The model is away.'), { code: 'PLANNED' });

/** Puts what the owner was told into the log, where the checker holds it against the records before it. */
async function observe(lease, facts) {
  const { session } = lease;
  const values = await attempt('values', session, {}, () => session.values());
  await appendEvents(lease, [{ type: 'observed', values, ...facts }]);
}

/** The event says what it sets, so the checker needs to know nothing of how values are stored. */
function setValue(lease) {
  const values = { [random.pick(['a', 'b', 'c'])]: fresh() };
  return appendEvents(lease, [{ type: 'note', sets: values }], { values });
}

function checkpoint(lease) {
  const op = fresh();
  return write('checkpoint', lease.session, { op }, (options) => lease.checkpoint({ preview: op, ...options }));
}

async function callTool(lease) {
  const [id, name] = [fresh(), random.pick(['read', 'write'])];
  const usage = { input: random.between(1, 500), output: random.between(1, 50) };
  const response = { type: 'llm_response', content: [{ type: 'tool_use', id, name, input: {} }], usage };
  await appendEvents(lease, [response, { type: 'tool_use', id, name }]);
  await sleep(random.between(0, 250));
  await appendEvents(lease, [{ type: 'tool_result', id, isError: random.chance(0.3) }]);
}

export const TASKS = {
  reply(lease, { seq }) {
    const work = async () => {
      await random.pick([append, callTool])(lease);
      await burst(lease);
    };
    return lease.run(work, { context: String(seq) });
  },

  handoff: (lease) => append(lease),

  // Named for its input, so that the next owner repeats this spawn and makes no second child.
  spawn(lease, { event }) {
    const op = `child-${event.op}`;
    const spawn = () => lease.spawn({ name: op, pool: POOL, input: CHILD_INPUT });
    return attempt('spawn', lease.session, { op }, spawn).catch(declined);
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

  async report(lease, input) {
    await TASKS.reply(lease, input);
    await lease.report({ narrative: 'Done.' }).catch(declined);
  },

  /** One step is this input's own. The other, and the model's response, an earlier owner has probably stored. */
  async steps(lease, { event }) {
    const results = {};
    for (const key of [event.op, 'shared']) results[key] = await stepWithEffect(lease, key);
    const response = await attempt('record', lease.session, {}, () => lease.record(MODEL_REQUEST, fresh));
    await setValue(lease);
    await observe(lease, { results, response });
  },

  async rewind(lease) {
    const { session } = lease;
    await checkpoint(lease);
    await setValue(lease);
    await stepWithEffect(lease, 'shared');
    // There is none when a rollback has taken the checkpoint, and the lease with it.
    const { index = 0 } = random.pick(await attempt('checkpoints', session, {}, () => session.checkpoints())) ?? {};
    await attempt('rewind', session, {}, () => lease.rewind({ to: index }));
    await observe(lease, {});
  },

  /** Some of these moves are illegal, and so is any in a session without a lifecycle. */
  async transition(lease) {
    const [op, to] = [fresh(), random.pick(['planning', 'working', 'reviewing'])];
    const move = (options) => lease.transition(to, { data: op, ...options });
    await write('transition', lease.session, { op }, move).catch(declined);
    await observe(lease, { state: (await info(lease.session)).state ?? null });
  },

  flaky(_, { ts }) {
    if (Date.now() < Date.parse(ts) + MODEL_OUTAGE_MS) throw planned();
  },

  fatal() {
    throw planned();
  },
};
