import { expect, test } from 'vitest';
import { crashAtEveryWrite } from '../../src/testing/index.js';
import { collect } from '../support/deployment.js';
import { redisUrl } from '../support/servers.js';
import { POOL, PROMPT, says } from './support.js';

// A slow host opens the turn with a write of its own, which is then the first after the handler has run.
const AFTER_THE_HANDLER = 'When a host died (before it stored the outcome|\\w+ it stored the start of the turn)';

/** One turn of `handler`, which is given the list of effects. */
const check = (handler, options = {}) =>
  crashAtEveryWrite(
    async (fleet) => {
      const effects = [];
      await fleet.addHost((baton) => baton.agent(POOL, (turn) => handler(turn, effects)));
      const session = await fleet.baton.create(POOL);
      const { status, error } = await session.turns.request(PROMPT);
      return { status, code: error?.code, effects };
    },
    { redis: redisUrl(), ...options },
  );

test('an effect outside a step is found', async () => {
  const found = await check((_, effects) => void effects.push('email')).catch((error) => error);
  expect(found.message).toMatch(new RegExp(`^${AFTER_THE_HANDLER}, the scenario returned`));
  expect([found.expected.effects, found.actual.effects]).toEqual([['email'], ['email', 'email']]);
});

test('a step that may not repeat is found when the handler does not deal with its interruption', async () => {
  const found = await check((turn, effects) => turn.step('pay', () => void effects.push('paid'))).catch(
    (error) => error,
  );
  expect(found.message).toMatch(/^When a host died after it stored baton.turn_step_started \("pay"\)/);
  expect(found.actual).toEqual({ status: 'failed', code: 'STEP_INTERRUPTED', effects: [] });
});

test('a handler that finds out what became of the step passes, at each point', async () => {
  const { result, crashes } = await check(async (turn, effects) => {
    const pay = () => void effects.push('paid');
    await turn.step('pay', pay).catch(async (error) => {
      if (error.code !== 'STEP_INTERRUPTED') throw error;
      await turn.step('pay if unpaid', () => effects.includes('paid') || pay(), { repeatable: true });
    });
    return says('Paid.');
  });
  expect(result).toEqual({ status: 'completed', code: undefined, effects: ['paid'] });
  expect(crashes).toEqual([
    'after it stored the claim',
    ...['baton.turn_step_started ("pay")', 'baton.turn_step_finished ("pay")', 'the outcome'].flatMap((write) => [
      `before it stored ${write}`,
      `after it stored ${write}`,
    ]),
  ]);
});

test('nothing of a dead host goes on: no catch, no signal, no late result and no release', async () => {
  let takeovers = 0;
  const { crashes } = await crashAtEveryWrite(
    async (fleet) => {
      const noticed = [];
      await fleet.addHost(
        (baton) =>
          baton.agent(POOL, async (turn) => {
            turn.signal.addEventListener('abort', () => noticed.push('signal'));
            await turn.step('work', () => 1, { repeatable: true }).catch(() => noticed.push('catch'));
          }),
        { host: 'same name' },
      );
      const session = await fleet.baton.create(POOL);
      await session.send(PROMPT);
      await fleet.advance(0);
      const events = (await collect(session.read())).map(({ event }) => event);
      takeovers += events.filter(({ reason }) => reason === 'takeover').length;
      const count = (type) => events.filter((event) => event.type === type).length;
      return { noticed, results: count('baton.turn_step_finished'), releases: count('baton.released') };
    },
    { redis: redisUrl() },
  );
  // After the last write there is nothing to take over.
  expect([takeovers, crashes.at(-1)]).toEqual([crashes.length - 1, 'after it stored the outcome']);
});

test("the level below is checked too: an append that is not in the acknowledgement's write is found", async () => {
  const found = crashAtEveryWrite(
    async (fleet) => {
      await fleet.addHost((baton) =>
        baton.serve(POOL, async (lease) => {
          for await (const { seq } of lease.inbox()) {
            await lease.append(says('Hello'));
            await lease.ack(seq);
          }
        }),
      );
      const session = await fleet.baton.create(POOL);
      await session.send(PROMPT);
      await fleet.advance(0);
      return (await collect(session.read({ types: ['llm_response'] }))).length;
    },
    { redis: redisUrl() },
  );
  await expect(found).rejects.toThrow('When a host died after it stored an append, the scenario returned\n2');
});

test('a step whose key differs on each run is still crashed at', async () => {
  const found = check((turn, effects) => turn.step(`pay ${turn.session.id}`, () => void effects.push('paid')));
  await expect(found).rejects.toThrow(/^When a host died after it stored baton.turn_step_started \("pay /);
});

test('a run that hangs after a crash is reported with its point', async () => {
  const forgetful = (turn, effects) => (effects.push('run') > 1 ? turn.ask('stuck', 'Anyone?') : undefined);
  await expect(check(forgetful, { runTimeoutMs: 3_000 })).rejects.toThrow(
    new RegExp(`^${AFTER_THE_HANDLER}, the scenario failed: .* did not end within`),
  );
});

test('a scenario that could not show a difference, or always does, is refused', async () => {
  const options = { redis: redisUrl() };
  await expect(crashAtEveryWrite(async () => undefined, options)).rejects.toThrow('returned nothing to compare');
  await expect(crashAtEveryWrite(async () => 1, options)).rejects.toThrow('has no host that writes');
  const random = (turn, effects) => turn.step('roll', () => effects.push(Math.random()));
  await expect(check(random)).rejects.toThrow(/^On another run in which no host died/);
});
