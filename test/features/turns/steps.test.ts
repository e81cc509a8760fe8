import { describe, expect, test } from 'vitest';
import { collect, eventsOf } from '../../support/deployment.js';
import { until } from '../../support/until.js';
import {
  gate,
  input,
  note,
  ofType,
  POOL,
  QUICK,
  questionsOf,
  recordOf,
  refusal,
  says,
  settled,
  withAgent,
} from './support.js';

const throwing =
  (message, facts = {}) =>
  () =>
    Promise.reject(Object.assign(new Error(message), facts));

describe('a turn', () => {
  test('ends with its reply and acknowledgement, and leaves nothing in the record', async () => {
    const { baton, session } = await withAgent(async (turn) => {
      const sum = await turn.step('add', () => turn.id + 1);
      return [says(`${turn.input.content} ${sum} ${turn.attempt}`), note(1)];
    });
    expect(await session.turns.request(input('a'))).toEqual({
      turn: 2,
      status: 'completed',
      reply: [says('a 3 1'), note(1)],
    });
    const fields = Object.keys(await recordOf(baton)).sort();
    expect(await session.info()).toMatchObject({ status: 'idle', pendingInput: false, holder: null, questions: [] });
    for (const text of 'bcd') await session.turns.request(input(text));
    expect(Object.keys(await recordOf(baton)).sort()).toEqual(fields);
    expect((await session.turns.wait(2)).reply).toEqual([says('a 3 1'), note(1)]);
    expect(await refusal(session.turns.wait(3))).toMatchObject({ code: 'NOT_FOUND' });
  });

  test('that throws runs from its top, with its finished steps, and keys are its own', async () => {
    const keys = [];
    const { session } = await withAgent(async (turn) => {
      await turn.step('pay', ({ idempotencyKey }) => keys.push(idempotencyKey));
      await turn.append('log', note(turn.id));
      if (turn.attempt < 3) throw new Error('flaky');
    }, QUICK);
    const [one, two] = [await session.turns.request(input('a')), await session.turns.request(input('a'))];
    expect(new Set(keys).size).toBe(2);
    expect(keys).toHaveLength(2);
    expect(await eventsOf(session)).toEqual([input('a'), note(one.turn), input('a'), note(two.turn)]);
  });

  test('fails when its attempts are spent, whatever it appends, and the next input is served', async () => {
    let runs = 0;
    const { session } = await withAgent(async (turn) => {
      if (turn.input.content === 'good') return says('ok');
      await turn.append(`note ${++runs}`, note(runs));
      await turn.lease.append(note(runs));
      throw new Error('poison');
    }, QUICK);
    const { firstSeq, lastSeq } = await session.send([input('bad'), input('good')]);
    expect(await session.turns.wait(firstSeq)).toMatchObject({ status: 'failed', error: { message: 'poison' } });
    expect((await session.turns.wait(lastSeq)).status).toBe('completed');
    expect(runs).toBe(3);
    expect((await session.info()).status).toBe('idle');
  });

  test('an error can be final, or say when to try again', async () => {
    const { session } = await withAgent((turn) =>
      throwing('no', turn.attempt === 1 ? { retryAfterMs: 7 } : { final: true })(),
    );
    expect((await session.turns.request(input('a'))).status).toBe('failed');
    expect(await ofType(session, 'baton.attempt_failed')).toMatchObject([{ retryMs: 7 }]);
  });

  test('makes one write for each repeatable step, and two for any other', async () => {
    const { baton, session } = await withAgent(async (turn) => {
      for (const key of 'abc') await turn.step(key, () => key, { repeatable: true });
      await turn.step('d', () => 'd');
      await turn
        .step('count', async () => (await recordOf(baton)).lastWrite)
        .then((writes) => turn.lease.set('writes', writes));
    });
    await session.turns.request(input('a'));
    expect(await session.get('writes')).toBe('6');
  });
});

describe('a step that throws', () => {
  test('does not run again unless allowed, and its failure is thrown again on replay', async () => {
    let calls = 0;
    const caught = [];
    const { session } = await withAgent(async (turn) => {
      const fail = () => throwing(`declined ${++calls}`, { status: 402 })();
      await turn.step('pay', fail).catch(({ message, status, key }) => caught.push([message, status, key]));
      await turn.sleep('replay', 0);
      await turn.step('again', fail);
    });
    expect(await session.turns.request(input('a'))).toMatchObject({
      status: 'failed',
      error: { message: 'declined 2', key: 'again' },
    });
    expect(caught).toEqual(Array(2).fill(['declined 1', 402, 'pay']));
  });

  test.each([
    [{ repeatable: true }, 3],
    [{ retry: { attempts: 2 } }, 2],
  ])('with %j is tried %i times with one key, and the policies do not multiply', async (options, times) => {
    const keys = [];
    const { session } = await withAgent(
      (turn) => turn.step('pay', ({ idempotencyKey }) => throwing(`try ${keys.push(idempotencyKey)}`)(), options),
      QUICK,
    );
    expect((await session.turns.request(input('a'))).error.message).toBe(`try ${times}`);
    expect([keys.length, new Set(keys).size]).toEqual([times, 1]);
  });

  test('a timeout counts as cut off', async () => {
    const [once, again] = [gate(), gate()];
    const { session } = await withAgent(async (turn) => {
      await turn.step('again', again.pass, { timeoutMs: 5, repeatable: true }).catch(() => {});
      await turn.step('once', once.pass, { timeoutMs: 5, retry: {} });
    }, QUICK);
    expect((await session.turns.request(input('a'))).error).toMatchObject({ code: 'STEP_INTERRUPTED', key: 'once' });
    expect([again.state.entered, once.state.entered, once.state.signal.aborted]).toEqual([3, 1, true]);
  });

  test.each([
    [{ when: new Date() }, 'INVALID_INPUT', /"pay".*result\.when/],
    ['x'.repeat(5_000), 'TOO_LARGE', /"pay"/],
  ])('a result that cannot be stored fails it, and does not run it again (%#)', async (result, code, message) => {
    let calls = 0;
    const { session } = await withAgent((turn) => turn.step('pay', () => ++calls && result, { retry: {} }), QUICK, {
      maxBatchBytes: 2_048,
    });
    const { turn, error } = await session.turns.request(input('a'));
    expect(error).toMatchObject({ code, message: expect.stringMatching(message) });
    await session.turns.wait((await session.turns.retry(turn)).turn);
    expect(calls).toBe(1);
  });
});

test.each([
  ['twice', (turn) => Promise.all([turn.step('k', () => 1), turn.step('k', () => 2)]), /two calls/],
  [
    'inside a step',
    (turn) => turn.step('outer', async () => Promise.resolve().then(() => turn.sleep('k', 1))),
    /inside a step/,
  ],
  [
    'for another tool input',
    (turn) => turn.tool('k', { name: 'pay', input: turn.attempt }, () => 1).then(throwing('again')),
    /different arguments/,
  ],
  [
    'for another kind',
    (turn) => (turn.attempt === 1 ? turn.step('k', () => 1).then(throwing('again')) : turn.sleep('k', 1)),
    /another kind/,
  ],
])('a key used %s is a final error', async (_, handler, message) => {
  const { session } = await withAgent(handler, { retry: { initialMs: 1 } });
  expect((await session.turns.request(input('a'))).error.message).toMatch(message);
  expect((await ofType(session, 'baton.attempt_failed')).length).toBeLessThan(2);
});

test('a retry keeps finished steps, answers and caught failures, runs the failed step with its key, and happens once', async () => {
  const calls = [];
  const { session } = await withAgent(async (turn) => {
    await turn.step('optional', () => throwing(`${calls.push('optional')}`)()).catch(() => {});
    const answer = await turn.ask('ok', 'Go?');
    await turn.step('pay', () => calls.push('pay'));
    await turn.step('ship', ({ idempotencyKey }) => (calls.push(idempotencyKey) === 3 ? throwing('down')() : 1));
    return says(`${turn.input.content} ${answer}`);
  });
  const { lastSeq } = await session.send(input('a'));
  await session.answer((await questionsOf(session))[0].id, 'yes');
  expect((await session.turns.wait(lastSeq)).status).toBe('failed');
  const [one, other] = await Promise.all([session.turns.retry(lastSeq), session.turns.retry(lastSeq)]);
  expect(other).toEqual(one);
  expect((await session.turns.wait(one.turn)).reply).toEqual([says('a yes')]);
  expect(calls).toEqual(['optional', 'pay', calls[2], calls[2]]);
  expect(await refusal(session.turns.retry(one.turn))).toMatchObject({ reason: 'not_failed' });
});

describe('models and tools', () => {
  const block = { type: 'tool_use', id: 'c1', name: 'refund', input: { amount: 5 } };
  const roles = ({ messages }) =>
    messages.map(
      ({ role, content }) => `${role}:${typeof content === 'string' ? content : content.map(({ type }) => type)}`,
    );

  test('store their content once, and every run sees the same messages, without queued input', async () => {
    const seen = new Set();
    const { session } = await withAgent(async (turn) => {
      seen.add(`${turn.input.content} first ${roles(await turn.messages())}`);
      if (turn.input.content === 'later') return;
      const response = await turn.model('plan', () => ({ content: [block], usage: { input: 3, output: 4 } }));
      const paid = await turn.tool('refund', response.content[0], () => ({ paid: 5 }), { approval: 'Refund?' });
      seen.add(`then ${roles(await turn.messages())} ${JSON.stringify(paid)}`);
      await turn.sleep('replay', 0);
      return turn.model('reply', () => ({ content: 'Done.' }));
    });
    const { firstSeq, lastSeq } = await session.send([input('refund'), input('later')]);
    const [question] = await questionsOf(session);
    expect(question).toMatchObject({ choices: ['approve', 'deny'], data: { name: 'refund', input: { amount: 5 } } });
    await session.answer(question.id, 'approve');
    await session.turns.wait(lastSeq);
    expect((await session.turns.wait(firstSeq)).reply).toEqual([says('Done.')]);
    expect([...seen]).toEqual([
      'refund first user:refund',
      'then user:refund,assistant:tool_use,user:tool_result {"approved":true,"result":{"paid":5}}',
      'later first user:refund,assistant:tool_use,user:tool_result,assistant:Done.,user:later',
    ]);
    expect(JSON.stringify(await collect(session.read())).match(/Done\.|"paid"/g)).toHaveLength(2);
    expect((await session.info()).summary).toMatchObject({ tokenTotal: 7, toolCallCount: 1 });
  });

  test('a denied tool does not run, and a model may return text or any JSON', async () => {
    const { session } = await withAgent(async (turn) => {
      const results = [await turn.model('text', () => 'Hi'), await turn.model('json', () => ({ amount: 5 }))];
      results.push(
        await turn.tool('refund', block, throwing('ran'), { approval: { prompt: 'Refund?', timeoutMs: 1 } }),
      );
      return note(results);
    });
    expect((await session.turns.request(input('a'))).reply).toEqual([note(['Hi', { amount: 5 }, { approved: false }])]);
    expect(await ofType(session, 'tool_result')).toMatchObject([{ id: 'c1', denied: true }]);
  });

  test('with redaction, a replay makes the same calls and finds their results', async () => {
    let calls = 0;
    const redact = { patterns: [{ kind: 'ticket', pattern: /T-\d+/ }] };
    const { session } = await withAgent(
      async (turn) => {
        const ticket = await turn.step('find', () => 'T-1');
        await turn.tool(
          'close',
          { name: 'close', input: { ticket, also: 'T-2' } },
          ({ stream }) => stream('T-3') ?? ++calls,
        );
        await turn.waitFor('never', { type: 'closed', match: { ticket: 'T-4' }, timeoutMs: 1 });
        await turn.session.timers.set('t', { type: 'due', ticket: 'T-5' }, { afterMs: 1e6 });
      },
      {},
      { redact },
    );
    expect([(await session.turns.request(input('a'))).status, calls]).toEqual(['completed', 1]);
    expect(JSON.stringify(await collect(session.read()))).not.toMatch(/T-\d/);
  });
});

test('a reader on another connection gets the deltas, and is told of an attempt that was abandoned', async () => {
  let calls = 0;
  const { session, join } = await withAgent(async (turn) => {
    return turn.model('reply', ({ stream }) => {
      for (const word of ++calls === 1 ? ['Half'] : ['All', ' of', ' it']) stream(word);
      return calls === 1 ? throwing('cut')() : { content: 'All of it' };
    });
  }, QUICK);
  const { lastSeq } = await session.send(input('a'));
  const updates = await collect((await join()).session('s').turns.stream(lastSeq));
  expect(updates.map((update) => update.delta ?? update.type)).toEqual([
    'accepted',
    'Half',
    'abandoned',
    'All',
    ' of',
    ' it',
    'finished',
    'ended',
  ]);
  expect(await ofType(session, 'baton.delta')).toHaveLength(3);
});

test('a drain lets a running step finish, admits no other, and is no attempt', async () => {
  const first = gate();
  const ran = [];
  const handler = (host) => async (turn) => {
    await turn.step('one', first.pass);
    await turn.step('two', () => ran.push([host, turn.attempt]));
  };
  const { session, server, join } = await withAgent(handler('old'));
  const { lastSeq } = await session.send(input('a'));
  await first.entered();
  const closed = server.close();
  first.open();
  await closed;
  (await join()).agent(POOL, handler('new'));
  await session.turns.wait(lastSeq);
  expect([first.state.entered, ran]).toEqual([1, [['new', 1]]]);
});

test('a result that comes after its host has lost the lease is kept for the next', async () => {
  const pay = gate();
  const handler = async (turn) => note(await turn.step('pay', pay.pass));
  const { session, server, join } = await withAgent(handler);
  const { lastSeq } = await session.send(input('a'));
  await pay.entered();
  await server.close({ graceMs: 0 });
  pay.open('paid');
  await until(async () => (await ofType(session, 'baton.turn_step_finished')).length);
  (await join()).agent(POOL, handler);
  expect((await session.turns.wait(lastSeq)).reply).toEqual([note('paid')]);
  await settled(session);
  expect(pay.state.entered).toBe(1);
});

test('a tool can give the fields of its result, and that of a sub-agent is counted but is no message', async () => {
  let runs = 0;
  const { session } = await withAgent(async (turn) => {
    const call = { id: 'c', name: 'look', sidechain: true };
    const look = () => ({ content: `try ${++runs}`, isError: true, id: 'other', code: 7 });
    const result = await turn.tool('look', call, look, { asEvent: true });
    await turn.sleep('replay', 1);
    return says(JSON.stringify(result));
  });
  const { reply } = await session.turns.request(input('a'));
  const stored = { type: 'tool_result', id: 'c', content: 'try 1', isError: true, code: 7, sidechain: true };
  expect(JSON.parse(reply[0].content)).toEqual(stored);
  expect(await ofType(session, 'tool_result')).toEqual([stored]);
  expect((await session.info()).summary).toMatchObject({ toolCallCount: 1, toolErrorCount: 1 });
  expect((await session.messages()).messages).toHaveLength(2);
});

test.each([
  { hint: 'Enter your PASSWORD:', tries: 1 },
  { content: null, SORT_KEY: 5 },
])("a model's JSON comes back though redaction would break its text: %j", async (result) => {
  const { session } = await withAgent(
    async (turn) => {
      const plan = await turn.model('plan', () => result);
      await turn.sleep('replay', 0);
      return note(plan);
    },
    QUICK,
    { redact: true },
  );
  expect((await session.turns.request(input('a'))).reply).toEqual([note(result)]);
});

test('a repeatable tool whose call is too large to store does not run, and its turn fails', async () => {
  let calls = 0;
  const call = { name: 'write', input: 'é'.repeat(3_000) };
  const { session } = await withAgent(
    async (turn) => {
      await turn.step('first', () => 1);
      await turn.tool('write', call, () => calls++, { repeatable: true });
    },
    {},
    { maxBatchBytes: 4_096 },
  );
  const { error } = await session.turns.request(input('a'), { timeoutMs: 5_000 });
  expect([error.code, calls]).toEqual(['TOO_LARGE', 0]);
});

test('a step that began without a write has its times all the same', async () => {
  const { session } = await withAgent(async (turn) => {
    await turn.step('first', () => 1);
    await turn.step('slow', () => new Promise((resolve) => setTimeout(resolve, 30)), { repeatable: true });
  });
  await session.turns.request(input('a'));
  const [{ steps }] = await collect(session.turns.list());
  expect(Date.parse(steps[1].endedAt) - Date.parse(steps[1].startedAt)).toBeGreaterThanOrEqual(25);
});
