import { expect, test } from 'vitest';
import { gate, input, ofType, POOL, says } from '../features/turns/support.js';
import { until } from '../support/until.js';
import { serve } from './support.js';

const S = '/v1/sessions/s';
const events = [input('hi')];

async function withAgent(handler, options = {}) {
  const served = await serve();
  served.baton.agent({ ...POOL, ...options }, handler);
  return { ...served, session: await served.baton.create({ id: 's', ...POOL }) };
}

test('a wait that is given up names the turn, and a repeated request waits for the same one', async () => {
  const step = gate();
  const { api, session } = await withAgent(async (turn) => says(await turn.step('work', step.pass)));
  const first = await api('POST', `${S}/turns`, { key: 'k', body: { events, waitMs: 1 } });
  const { turn } = first.json;
  expect([first.status, first.json]).toEqual([202, { turn: 2, status: 'unfinished', reply: [] }]);
  await step.entered();
  const busy = await api('POST', `${S}/input`, { body: { events, whenBusy: 'reject' } });
  expect([busy.status, busy.json.code]).toEqual([409, 'SESSION_BUSY']);

  const again = api('POST', `${S}/turns`, { key: 'k', body: { events } });
  step.open('done');
  const outcome = { turn, status: 'completed', reply: [says('done')] };
  expect(await again).toMatchObject({ status: 200, json: outcome });
  expect((await api('GET', `${S}/turns/${turn}`)).json).toEqual(outcome);
  expect(await ofType(session, 'user_input')).toHaveLength(1);
  for (const [path, status] of [
    ['1', 404],
    ['99', 404],
    ['99/stream', 404],
    ['x', 400],
  ] as const)
    expect((await api('GET', `${S}/turns/${path}`)).status, path).toBe(status);
  expect((await api('DELETE', `${S}/turns/2`)).headers.get('allow')).toBe('GET');
});

test('a waiting turn is stopped once under a key, and a failed one is retried once', async () => {
  let down = true;
  const { api } = await withAgent(
    async (turn) => {
      if (turn.input.content === 'hi') await turn.ask('ok', 'Go on?');
      if (down) throw new Error('Down.');
    },
    { retry: { attempts: 1 } },
  );
  const waiting = (await api('POST', `${S}/turns`, { body: { events, untilWaiting: true } })).json;
  expect(waiting.status).toBe('waiting');
  const failed = api('POST', `${S}/turns`, { body: { events: [input('next')] } });
  for (const _ of [1, 2])
    expect((await api('POST', `${S}/turns/stop`, { key: 'k', body: {} })).json).toEqual({ turn: waiting.turn });
  const { turn, ...outcome } = (await failed).json;
  expect(outcome).toMatchObject({ status: 'failed', error: { message: 'Down.' } });

  down = false;
  const retried = (await api('POST', `${S}/turns/${turn}/retry`)).json;
  expect((await api('POST', `${S}/turns/${turn}/retry`)).json).toEqual(retried);
  expect((await api('GET', `${S}/turns/${retried.turn}`)).json.status).toBe('completed');
  const listed = async (query: string) => (await api('GET', `${S}/turns?${query}`)).json;
  expect(await listed('limit=2')).toMatchObject({ turns: [{ status: 'stopped' }, { id: turn }], more: true });
  expect(await listed(`after=${turn}`)).toMatchObject({ turns: [{ id: retried.turn, retryOf: turn }], more: false });
});

test("a turn's stream is live, keeps a delta's text as text, and tells a reader with the outcome to stop", async () => {
  const step = gate();
  const delta = 'a\n\ndata: b';
  const { api, url, token, session } = await withAgent((turn) =>
    turn.model('say', async (context) => {
      context.stream(delta);
      return says(await step.pass(context));
    }),
  );
  const { lastSeq: turn } = await session.send(events);
  const path = `${S}/turns/${turn}/stream`;
  const response = await fetch(url + path, { headers: { authorization: `Bearer ${token}` } });
  let text = '';
  for await (const piece of response.body.pipeThrough(new TextDecoderStream())) {
    text += piece;
    if (text.includes('"delta"')) step.open('whole');
  }
  expect([...text.matchAll(/^data: (.*)$/gm)].map(([, json]) => JSON.parse(json))).toEqual([
    { type: 'reset' },
    { type: 'accepted', turn },
    { type: 'delta', key: 'say', delta },
    { type: 'finished', key: 'say' },
    { type: 'ended', outcome: { turn, status: 'completed', reply: [says('whole')] } },
  ]);
  const [, id] = /^id: (.*)$/m.exec(text);
  expect((await api('GET', path, { headers: { 'last-event-id': id } })).status).toBe(204);
});

test('timers are set once under a key, listed, cleared, and start a turn', async () => {
  const seen: string[] = [];
  const { api } = await withAgent((turn) => void seen.push(turn.input.type));
  const later = { name: '../a b', event: { type: 'later' }, afterMs: 3_600_000 };
  const { at } = (await api('POST', `${S}/timers`, { key: 'k', body: later })).json;
  expect((await api('GET', `${S}/timers`)).json.timers).toEqual([{ name: later.name, at, event: later.event }]);
  expect((await api('POST', `${S}/timers/clear`, { body: { name: later.name } })).json).toEqual({ cleared: true });
  expect((await api('POST', `${S}/timers`, { key: 'k', body: later })).json).toEqual({ at });
  expect((await api('GET', `${S}/timers`)).json.timers).toEqual([]);
  expect((await api('POST', `${S}/timers`, { body: { ...later, at } })).status).toBe(400);

  await api('POST', `${S}/timers`, { body: { name: 'now', event: { type: 'due' }, at: new Date().toISOString() } });
  await until(() => seen.length > 0);
  expect(seen).toEqual(['due']);
});
