import { expect, test } from 'vitest';
import { Baton } from '../../src/api/baton.js';
import { workOnce } from '../../workers/index.js';
import { input, ofType, POOL, says } from '../features/turns/support.js';
import { until } from '../support/until.js';
import { clientOf, serve } from './support.js';

const step = (key: string, options = {}) => ({ kind: 'step', key, ...options });
const ask = (key: string, prompt = 'Go on?') => ({ kind: 'ask', key, prompt });

/** A session with one input, and a host whose requests go to two gateways in turn. */
async function withHost() {
  const served = await serve();
  const { baton, api, token } = served;
  const apis = [api, clientOf((await served.another()).url, token)];
  const session = await baton.create({ id: 's', ...POOL });
  const { lastSeq: turn } = await session.send(input('hi'));
  let sent = 0;
  async function claim(terms = {}) {
    const body = { host: 'py', ...POOL, waitMs: 10_000, retry: { initialMs: 1, attempts: 3 }, ...terms };
    const claimed = (await api('POST', '/v1/attempts', { body })).json;
    const url = `/v1/sessions/${claimed.session}`;
    let { lease } = claimed;
    const send = async (path: string, body?: object, key?: string) => {
      const method = path === 'messages' ? 'GET' : 'POST';
      const { status, json } = await apis[sent++ % 2](method, `${url}/attempt/${path}`, { lease, body, key });
      const { lease: newer = lease, ...answer } = json ?? { status };
      lease = newer;
      return answer;
    };
    const call = (body: object, key?: string) => send('calls', body, key);
    const run = async (body: object, result?: unknown) =>
      send('calls/finish', { ticket: (await call(body)).ticket, result });
    const wait = async (...calls: object[]) =>
      send('suspend', { tickets: (await Promise.all(calls.map((each) => call(each)))).map(({ ticket }) => ticket) });
    const drop = () => api('DELETE', `${url}/lease?requeue=true`, { lease });
    return { ...claimed, send, call, run, wait, drop };
  }
  const { store } = Baton.runtimeOf(baton);
  const fields = async () => Object.keys((await store.inspectStored([store.keys.session('acme', 's')], []))[0].fields);
  return { ...served, session, turn, claim, fields, outcome: () => session.turns.wait(turn) };
}

test('a turn of every kind of step goes on after its waits, and leaves nothing in the record', async () => {
  const { session, turn, claim, fields, outcome } = await withHost();
  const tool = { kind: 'tool', key: 'pay', call: { id: 'c1', name: 'pay', input: { sum: 5 } }, approval: 'Pay?' };
  const first = await claim();
  expect(first).toMatchObject({ turn, input: input('hi'), attempt: 1, results: [] });
  await first.run(step('look'), { found: 1 });
  await first.run({ kind: 'model', key: 'plan' }, { content: 'I will pay.' });
  const waits = [tool, { kind: 'waitFor', key: 'paid', type: 'user_input' }];
  expect(await first.wait(...waits)).toEqual({ status: 204 });
  const { questions, holder } = await session.info();
  expect(holder).toBeNull();
  await session.send(input('receipt'));
  await session.answer(questions[0].id, 'approve');
  await session.send(input('queued'));

  const second = await claim();
  expect(second.attempt).toBe(1);
  expect(second.results.map(({ result }) => result)).toEqual([
    { found: 1 },
    says('I will pay.'),
    input('receipt'),
    'approve',
  ]);
  const said = async () => JSON.stringify((await second.send('messages')).messages);
  expect(await said()).not.toContain('I will pay.');
  expect(await second.call(step('look'))).toEqual({ status: 'finished', result: { found: 1 } });
  await second.call({ kind: 'model', key: 'plan' });
  expect((await second.run(tool, 'sent')).result).toEqual({ approved: true, result: 'sent' });
  expect((await second.call(waits[1])).result).toEqual(input('receipt'));
  await second.call({ kind: 'append', key: 'note', events: [{ type: 'note' }] });
  expect(await said()).toMatch(/"hi".*I will pay.*"tool_use".*"sent".*receipt/);
  expect(await said()).not.toContain('queued');
  await second.run({ kind: 'model', key: 'answer' }, 'Paid.');
  await second.send('finish', { reply: [{ model: 'answer' }, { type: 'extra' }] });

  expect(await outcome()).toEqual({ turn, status: 'completed', reply: [says('Paid.'), { type: 'extra' }] });
  expect(await ofType(session, 'llm_response')).toHaveLength(2);
  expect((await fields()).filter((name) => /^(call|remoteTurn)/.test(name))).toEqual([]);
  expect((await claim()).input).toEqual(input('queued'));
});

test('each request that is sent twice, at once or later, takes effect once and is answered alike', async () => {
  const { session, claim, outcome } = await withHost();
  const thrice = async (request: () => Promise<object>) => {
    const answers = [...(await Promise.all([request(), request()])), await request()];
    expect(answers).toEqual([answers[0], answers[0], answers[0]]);
    return answers[0];
  };
  const tool = { kind: 'tool', key: 'pay', call: { name: 'pay' } };
  let host = await claim();
  const { ticket } = await thrice(() => host.call(tool, 'k1'));
  await thrice(() => host.send('calls/deltas', { ticket, deltas: ['a'] }, 'k2'));
  expect(await thrice(() => host.send('calls/finish', { ticket, result: 1 }))).toEqual({
    status: 'finished',
    result: 1,
  });
  expect((await host.send('calls/deltas', { ticket, deltas: ['b'] })).code).toBe('INVALID_INPUT');
  const flaky = await host.call(step('flaky', { repeatable: true }));
  const pause = await thrice(() => host.send('calls/fail', { ticket: flaky.ticket, error: { message: 'Down.' } }));
  expect(await thrice(() => host.send('suspend', { tickets: [pause.ticket] }))).toEqual({ status: 204 });
  host = await claim();
  expect((await host.call(step('flaky', { repeatable: true }))).idempotencyKey).toBe(flaky.idempotencyKey);
  expect(await thrice(() => host.send('fail', { error: { message: 'Oops.' } }))).toEqual({ status: 204 });
  host = await claim();
  expect(host.attempt).toBe(2);
  expect(await thrice(() => host.send('finish', { reply: [says('Done.')] }))).toEqual({ status: 204 });

  expect((await outcome()).status).toBe('completed');
  const once = ['delta', 'turn_step_finished', 'turn_step_failed', 'wait_opened', 'attempt_failed', 'turn_ended'];
  for (const type of ['tool_use', 'tool_result', 'llm_response', ...once.map((name) => `baton.${name}`)])
    expect(await ofType(session, type), type).toHaveLength(1);
});

test('one key admits one call, and is bound to its question', async () => {
  const { session, claim } = await withHost();
  const first = await claim();
  const race = await Promise.all([1, 2, 3, 4].map((n) => first.call(step('pay'), `k${n}`)));
  expect(race.map(({ status }) => status).sort()).toEqual([400, 400, 400, 'run']);
  expect((await first.send('suspend', { tickets: race.flatMap(({ ticket }) => ticket ?? []) })).status).toBe(400);
  expect(await first.call(step('other'), 'k'.repeat(9_000))).toMatchObject({ code: 'TOO_LARGE' });
  const unapproved = await first.call({ kind: 'tool', key: 'tool', call: { name: 'pay' }, approval: 'Pay?' });
  expect(await first.send('calls/finish', { ticket: unapproved.ticket })).toMatchObject({ path: 'ticket' });
  await first.wait(ask('ok', 'Pay 5?'));
  await session.answer((await session.info()).questions[0].id, 'yes');

  const second = await claim();
  expect((await second.call(ask('ok', 'Pay 500?'))).detail).toContain('different arguments');
  expect((await second.call(ask('ok', 'Pay 5?'))).result).toBe('yes');
  expect((await second.call(ask('ok', 'Pay 5?'))).detail).toContain('two calls');
  const { ticket } = race.find(({ status }) => status === 'run');
  for (const stale of [ticket, 'nonsense'])
    expect(await second.send('calls/finish', { ticket: stale })).toMatchObject({ status: 400, path: 'ticket' });
});

test('a step that was cut off, threw or timed out does not run again, and its failure ends the turn', async () => {
  const { claim, outcome } = await withHost();
  const first = await claim();
  await first.call(step('cut'));
  const { ticket } = await first.call(step('threw'));
  const failed = await first.send('calls/fail', { ticket, error: { message: 'No.', status: 402 } });
  expect(failed).toEqual({ status: 'failed', error: { message: 'No.', status: 402, key: 'threw', final: true } });
  const slow = await first.call(step('slow', { timeoutMs: 1, retry: { attempts: 5 } }));
  expect((await first.send('calls/fail', { ticket: slow.ticket, timedOut: true })).error.code).toBe('STEP_INTERRUPTED');
  await first.drop();

  const second = await claim();
  expect((await second.call(step('cut'))).error.code).toBe('STEP_INTERRUPTED');
  expect(await second.call(step('threw'))).toEqual(failed);
  await second.send('fail', { error: failed.error });
  expect(await outcome()).toMatchObject({ status: 'failed', error: { message: 'No.', key: 'threw' } });
});

test('an outage that the host passes on is no attempt, of a step or of the turn', async () => {
  const { session, claim } = await withHost();
  const error = { name: 'BatonError', code: 'UNAVAILABLE', message: 'Redis is away.' };
  const terms = { retry: { attempts: 1 } };
  const first = await claim(terms);
  const { ticket } = await first.call({ kind: 'model', key: 'plan' });
  expect((await first.send('calls/fail', { ticket, error })).code).toBe('LEASE_LOST');
  expect(await (await claim(terms)).send('fail', { error })).toEqual({ status: 204 });
  const third = await claim(terms);
  expect([third.attempt, (await third.call({ kind: 'model', key: 'plan' })).status]).toEqual([1, 'run']);
  expect(await ofType(session, 'baton.turn_step_failed')).toEqual([]);
});

test('a stop is heard, admits no step, and keeps a late result', async () => {
  const { session, claim, outcome } = await withHost();
  const host = await claim();
  const { ticket } = await host.call({ kind: 'tool', key: 'pay', call: { name: 'pay' } });
  expect(await host.send('renew')).toEqual({ stopped: false });
  await session.turns.stop();
  expect(await host.send('renew')).toEqual({ stopped: true });
  expect((await host.call({ kind: 'model', key: 'next' })).code).toBe('CANCELLED');
  for (const _ of [1, 2]) expect((await host.send('calls/finish', { ticket, result: 7 })).code).toBe('CANCELLED');
  await host.send('finish', { reply: [says('Done.')] });
  expect((await host.send('calls/finish', { ticket, result: 7 })).code).toBe('LEASE_LOST');
  expect(await outcome()).toMatchObject({ status: 'stopped', reply: [] });
  expect(await ofType(session, 'baton.turn_step_finished')).toMatchObject([{ key: 'pay', late: true }]);
});

test('a result that comes after its lease has ended is what the next host gets', async () => {
  const { session, claim } = await withHost();
  const first = await claim();
  const { ticket } = await first.call(step('pay'));
  await first.drop();
  for (const _ of [1, 2]) expect((await first.send('calls/finish', { ticket, result: 7 })).code).toBe('LEASE_LOST');
  expect((await first.send('finish', {})).code).toBe('LEASE_LOST');
  expect(await (await claim()).call(step('pay'))).toEqual({ status: 'finished', result: 7 });
  expect(await ofType(session, 'baton.turn_step_finished')).toHaveLength(1);
});

test('a turn sleeps, delegates, and is handed to a TypeScript host, which finds its steps', async () => {
  const { baton, claim, outcome } = await withHost();
  const child = { kind: 'delegate', key: 'kid', pool: 'kids', input: [input('dig')] };
  await (await claim()).wait({ kind: 'sleep', key: 'nap', until: 1 });
  await (await claim()).wait(child);
  await (await claim({ pool: 'kids' })).send('finish', { reply: [says('Dug.')] });
  const host = await claim();
  expect((await host.call(child)).result).toMatchObject({ outcome: 'succeeded', narrative: 'Dug.' });
  await host.run(step('count'), 3);
  const nobody = await host.call({ kind: 'handoff', key: 'none', to: { pool: 'empty' }, timeoutMs: 20 });
  expect(nobody).toMatchObject({ status: 'failed', error: { code: 'HANDOFF_TIMEOUT' } });

  baton.agent({ pool: 'node' }, async (turn) => {
    const count = await turn.step('count', () => 0);
    await turn.handoff('over', { to: { pool: 'node' } });
    return says(`${count}`);
  });
  for (const _ of [1, 2])
    expect(await host.call({ kind: 'handoff', key: 'over', to: { pool: 'node' } }, 'k')).toEqual({
      status: 'handed_off',
    });
  expect((await outcome()).reply).toEqual([says('3')]);
});

test('a host that keeps dying fails its turn, and the claim goes on to the next', async () => {
  const { session, claim, outcome } = await withHost();
  await session.send(input('next'));
  const terms = { ttlMs: 500, retry: { attempts: 1 } };
  await until(async () => (await claim(terms)).input.content === 'next');
  expect(await outcome()).toMatchObject({ status: 'failed', error: { message: expect.stringContaining('host died') } });
});

test('a host reads its turn from the archive as well, between attempts and in the middle of one', async () => {
  const { baton, session, claim, outcome } = await withHost();
  const archive = async () => {
    await workOnce(baton, { only: ['archiver'] });
    const { archivedSeq, lastSeq } = await session.info();
    expect(archivedSeq).toBe(lastSeq);
  };
  const model = { kind: 'model', key: 'plan' };
  const paid = { kind: 'waitFor', key: 'paid', type: 'paid' };
  const tool = { kind: 'tool', key: 'ship', call: { id: 'c', name: 'ship' } };
  await archive();
  const first = await claim();
  await first.run(model, { content: 'I will ship.' });
  await first.wait(paid);
  await session.send({ type: 'paid' });
  await archive();

  const second = await claim();
  expect(second.results.map(({ result }) => result)).toEqual([says('I will ship.'), { type: 'paid' }]);
  await second.call(model);
  expect((await second.call(paid)).result).toEqual({ type: 'paid' });
  const { ticket } = await second.call(tool);
  await archive();
  await second.drop();
  await second.send('calls/finish', { ticket, result: 'shipped' });
  await archive();

  const third = await claim();
  for (const call of [model, paid]) await third.call(call);
  expect(await third.call(tool)).toEqual({ status: 'finished', result: 'shipped' });
  await archive();
  expect((await third.send('messages')).messages.at(-1).content).toMatchObject([{ content: 'shipped' }]);
  await third.send('finish', { reply: [{ model: 'plan' }] });
  expect(await outcome()).toMatchObject({ status: 'completed', reply: [says('I will ship.')] });
  expect([(await ofType(session, 'tool_result')).length, (await session.info()).pendingInput]).toEqual([1, false]);
});

test('a step under a spent budget is told to wait, also by a host that suspends after the raise', async () => {
  const { api, session, claim, outcome } = await withHost();
  const raise = (tokens: number) => api('PATCH', '/v1/sessions/s', { body: { budget: { tokens } } });
  const model = (key: string) => ({ kind: 'model', key });
  const response = { content: 'x', usage: { input: 10 } };
  expect((await raise(10)).json).toMatchObject({ budget: { tokens: 10 } });
  const first = await claim();
  await first.run(model('a'), response);
  expect(await first.wait(model('b'), step('c'))).toEqual({ status: 204 });
  expect(await session.info()).toMatchObject({ status: 'awaiting_budget', holder: null });

  await raise(20);
  const second = await claim();
  await second.run(model('b'), response);
  const { status, ticket } = await second.call(step('c'));
  expect(status).toBe('waiting');
  await raise(30);
  expect(await second.send('suspend', { tickets: [ticket] })).toEqual({ status: 204 });

  const third = await claim();
  expect([third.attempt, await third.run(step('c'), 1)]).toEqual([1, { status: 'finished', result: 1 }]);
  await third.send('finish', {});
  expect((await outcome()).status).toBe('completed');
});
