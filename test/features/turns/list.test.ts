import { describe, expect, it } from 'vitest';
import { collect, deploy } from '../../support/deployment.js';
import { until } from '../../support/until.js';
import { gate, input, POOL, QUICK, questionsOf, refusal, says, settled, waiting, withAgent } from './support.js';

const list = (session, options = {}) => collect(session.turns.list(options));
const statuses = async (session, options = {}) => (await list(session, options)).map(({ id, status }) => [id, status]);
const TIME = expect.stringMatching(/^\d{4}-.*Z$/);

describe('turns.list', () => {
  it('tells the attempts, steps, waits and outcome of a turn, and of the one queued behind it', async () => {
    let flaky = 0;
    const { session } = await withAgent(async (turn) => {
      if (turn.attempt === 1) throw new Error('first try');
      await turn.model('plan', ({ stream }) => {
        stream('delta');
        if (flaky++ === 0) throw new Error('overloaded');
        return 'a plan';
      });
      await turn.tool('look', { name: 'lookup' }, () => 1);
      await turn.tool('pay', { name: 'refund' }, () => 2, { approval: 'Pay?' });
      await turn.waitFor('hook', { type: 'hook', timeoutMs: 1 });
      return says('done');
    }, QUICK);
    const { lastSeq: id } = await session.send(input('one'));
    const [question] = await questionsOf(session);
    const { lastSeq: second } = await session.send(input('two'));
    expect(await statuses(session)).toEqual([
      [id, 'waiting'],
      [second, 'queued'],
    ]);

    await session.answer(question.id, 'deny');
    await session.turns.wait(id);
    const times = { startedAt: TIME, endedAt: TIME };
    expect(await list(session, { limit: 1 })).toMatchObject([
      {
        id,
        status: 'completed',
        input: input('one'),
        sentAt: TIME,
        ...times,
        failedAttempts: [{ at: TIME, error: { message: 'first try' } }],
        steps: [
          { key: 'plan', kind: 'model', status: 'finished', failures: 1, error: { message: 'overloaded' } },
          { key: 'look', kind: 'tool', name: 'lookup', status: 'finished', failures: 0, ...times },
          { key: 'pay', name: 'refund', status: 'denied' },
        ],
        waits: [
          { key: 'plan', kind: 'retry', status: 'finished' },
          { kind: 'ask', status: 'finished', question: { id: question.id, prompt: 'Pay?' }, answer: 'deny', ...times },
          { key: 'hook', kind: 'input', status: 'expired', deadline: TIME },
        ],
        reply: [says('done')],
      },
    ]);
    expect((await list(session, { after: id })).map((turn) => turn.id)).toEqual([second]);
  });

  it('gives input that a wait took no turn, also when the listing begins after the turn that took it', async () => {
    const { session } = await withAgent(async (turn) => {
      await turn.waitFor('hook', { type: 'hook' });
      await turn.ask('sure', 'Sure?');
    });
    const { lastSeq: id } = await session.send(input('one'));
    await waiting(session);
    const { lastSeq: hook } = await session.send({ type: 'hook' });
    await questionsOf(session);
    expect(await list(session)).toMatchObject([{ id, waits: [{ input: hook }, { status: 'open' }] }]);
    expect(await list(session, { after: id })).toEqual([]);
    await session.turns.stop();
    expect(await list(session)).toMatchObject([
      { id, status: 'stopped', error: { message: 'Stopped.' }, waits: [{}, { status: 'closed' }] },
    ]);
  });

  it('shows a step that a stop cut off as interrupted, until its late result comes', async () => {
    const held = gate();
    const { session } = await withAgent((turn) => turn.step('pay', held.pass).then(() => undefined));
    await session.send(input('one'));
    await held.entered();
    const step = async () => (await list(session))[0].steps[0];
    expect((await step()).status).toBe('running');
    await session.turns.stop();
    expect((await step()).status).toBe('interrupted');
    held.open(1);
    await until(async () => (await step()).status === 'finished');
  });

  it("gives a retry its turn's input, and a reply that the failed turn had stored", async () => {
    let broken = true;
    const { session } = await withAgent(async (turn) => {
      const reply = await turn.model('say', () => says('hello'));
      if (broken) throw new Error('broken');
      return reply;
    }, QUICK);
    const failed = await session.turns.request(input('one'));
    broken = false;
    const { turn } = await session.turns.retry(failed.turn);
    await session.turns.wait(turn);
    expect(await list(session)).toMatchObject([
      { id: failed.turn, status: 'failed', error: { message: 'broken' }, reply: [] },
      { id: turn, status: 'completed', retryOf: failed.turn, input: input('one'), reply: [says('hello')] },
    ]);
  });

  it('lists a queue that is longer than it keeps in memory, each turn once and in order', async () => {
    const { baton } = await deploy();
    const session = await baton.create(POOL);
    const { firstSeq } = await session.send(Array.from({ length: 1_000 }, (_, n) => input(`${n}`)));
    await session.send(Array.from({ length: 200 }, (_, n) => input(`${n}`)));
    await session.turns.stop({ turn: firstSeq + 700 });
    await session.turns.stop();
    expect(await statuses(session)).toEqual(
      Array.from({ length: 1_200 }, (_, n) => [firstSeq + n, n === 0 || n === 700 ? 'stopped' : 'queued']),
    );
    expect((await refusal(list(session, { limit: -1 }))).code).toBe('INVALID_INPUT');
  });

  it('leaves out input that `serve` has dealt with', async () => {
    const { baton } = await deploy();
    const session = await baton.create(POOL);
    baton.serve(POOL, async (lease) => {
      for await (const { seq } of lease.inbox()) await lease.ack(seq);
    });
    await session.send(input('one'));
    await settled(session);
    expect(await list(session)).toEqual([]);
  });
});
