import { afterEach, expect, test, vi } from 'vitest';
import { fleetWith, HOUR, MINUTE, PROMPT, says } from '../testing/support.js';

afterEach(() => vi.restoreAllMocks());

/** An agent with the default options, whose model streams a little before it fails. */
async function withModel(where: string) {
  const model = { down: true, calls: 0 };
  const call = (stream = (_) => {}) => {
    model.calls++;
    stream('Hel');
    if (model.down) throw new Error('529 overloaded');
    return says('Hello');
  };
  const inStep = (turn) => turn.model('answer', ({ stream }) => call(stream));
  return { model, ...(await fleetWith(where === 'in a step' ? inStep : () => call())) };
}

const places = ['in a step', 'in the handler'];

test.for(places.flatMap((where) => [5, 10].map((minutes) => ({ where, minutes }))))(
  'a model that is called $where and is down for $minutes minutes loses no turn',
  async ({ where, minutes }) => {
    // The jitter that gives the shortest pauses.
    vi.spyOn(Math, 'random').mockReturnValue(0);
    const { fleet, session, model } = await withModel(where);
    const turns = [(await session.send(PROMPT)).lastSeq, (await session.send(PROMPT)).lastSeq];
    await fleet.advance(minutes * MINUTE);
    expect(model.calls).toBeGreaterThan(10);
    model.down = false;
    await fleet.advance(MINUTE);
    for (const turn of turns)
      expect(await session.turns.wait(turn)).toEqual({ turn, status: 'completed', reply: [says('Hello')] });
  },
);

test.for(places)(
  'a model that is called %s and always fails costs 20 calls, and the next turn is served',
  async (where) => {
    const { fleet, session, model } = await withModel(where);
    const { lastSeq } = await session.send(PROMPT);
    await fleet.advance(24 * HOUR);
    expect(model.calls).toBe(20);
    expect(await session.turns.wait(lastSeq)).toMatchObject({ status: 'failed', error: { message: '529 overloaded' } });
    model.down = false;
    expect((await session.turns.request(PROMPT)).status).toBe('completed');
  },
);
