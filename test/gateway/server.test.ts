import { once } from 'node:events';
import { request } from 'node:http';
import rateLimit from '@fastify/rate-limit';
import Fastify from 'fastify';
import { expect, test } from 'vitest';
import { createSessionToken, gateway } from '../../src/gateway/index.js';
import { startGateway } from '../../src/gateway/server.js';
import { until } from '../support/until.js';
import { clientOf, note, range, serve, spawnGateway, untilStatus } from './support.js';

const EVENTS = '/v1/sessions/s/events';

test('a body past the limit gets a 413 before it is sent, or as soon as it is known', async () => {
  const { url, token, baton } = await serve({ maxBodyBytes: 10_000 });
  await baton.create({ id: 's' });
  for (const length of [{ 'content-length': 1e10 }, { 'transfer-encoding': 'chunked' }]) {
    const unfinished = request(url + EVENTS, {
      method: 'POST',
      agent: false,
      headers: { authorization: `Bearer ${token}`, ...length },
    });
    unfinished.on('error', () => undefined).write(' '.repeat('content-length' in length ? 1 : 10_001));
    const [response] = await once(unfinished, 'response');
    expect(JSON.parse((await response.toArray()).join(''))).toMatchObject({
      status: 413,
      code: 'TOO_LARGE',
      limit: 10_000,
    });
    unfinished.destroy();
  }
});

test('bad input gets a 400 that names it, and stores nothing', async () => {
  const { api, baton } = await serve();
  const session = await baton.create({ id: 's' });
  const nested = (depth: number) => `{"events":[{"type":"x","a":${'['.repeat(depth - 3)}${']'.repeat(depth - 3)}}]}`;
  const cases: [object, string][] = [
    [{ raw: nested(201) }, 'nested deeper than 200'],
    [{ raw: '['.repeat(2_000_000) }, 'nested deeper than 200'],
    [{ raw: '{"events":' }, 'is not JSON'],
    [{ raw: Buffer.from('{"events":[{"type":"\xff"}]}', 'latin1') }, 'UTF-8'],
    [{ raw: '{"events":[{"type":"x","n":1e999}]}' }, 'events[0].n'],
    [{ body: { events: [note(1), { type: 'baton.acked' }] } }, 'events[1].type'],
    [{ body: { events: [note(1), 5] } }, 'body.events[1]'],
    [{ body: { events: [] } }, 'at least one event'],
    [{ body: { events: [note(1)], expectedseq: 1 } }, 'expectedseq'],
    [{ body: { events: [note(1)], ack: 1 } }, 'body.ack'],
    [{ body: { events: [note(1)] }, headers: { 'idempotency-key': '' } }, 'Idempotency-Key: must not be empty'],
    [{ body: { events: [note(1)] }, lease: 'made-up' }, 'Baton-Lease'],
    [{ body: { events: [note(1)] }, headers: { 'baton-lease': '' } }, 'Baton-Lease'],
  ];
  for (const [ask, named] of cases) {
    const { json } = await api('POST', EVENTS, ask);
    expect(json).toMatchObject({ status: 400, code: 'INVALID_INPUT', detail: expect.stringContaining(named) });
  }
  for (const query of ['limit=0', 'limit=x', 'limit=', 'cursor=x', 'since=soon', 'waiting=yes', 'projct=a']) {
    expect((await api('GET', `/v1/sessions?${query}`)).json.detail).toContain(query.split('=')[0]);
  }
  expect((await api('POST', '/v1/claims')).json.detail).toBe('body.host: is required');
  const nowhere = { body: { to: {}, expectedOwnerVersion: 0 } };
  expect((await api('POST', '/v1/sessions/s/handoff', nowhere)).json.path).toBe('body.to');
  const { status, headers } = await api('GET', '/v1/sessions/s/lease?x');
  expect([status, headers.get('allow')]).toEqual([405, 'POST, DELETE']);
  expect((await api('GET', '/v1/sessions/s/leases')).status).toBe(404);
  const tooMany = { body: { events: range(1, 10_001).map(() => ({ type: 'x' })) } };
  expect((await api('POST', EVENTS, tooMany)).json).toMatchObject({ status: 413, limit: 10_000 });
  expect((await session.info()).lastSeq).toBe(1);
  expect((await api('POST', EVENTS, { raw: nested(200) })).status).toBe(200);
});

test("a token past its rate gets a 429, and uses up nobody else's", async () => {
  const { api, url, token, tokenFor } = await serve({ rateLimit: 2 });
  const flood = (client: typeof api) =>
    until(async () =>
      (await Promise.all(range(1, 8).map(() => client('GET', '/v1/me')))).find(({ status }) => status === 429),
    );
  const others = [await tokenFor('read'), createSessionToken(token, 's').token];
  const [refused] = await Promise.all([flood(api), flood(clientOf(url, 'guess'))]);
  expect([refused.json.code, refused.headers.get('retry-after')]).toEqual(['RATE_LIMITED', '1']);
  for (const other of others) expect((await clientOf(url, other)('GET', '/v1/me')).status).toBe(200);
  expect((await clientOf(url)('GET', '/healthz')).status).toBe(200);
  await untilStatus(200, () => api('GET', '/v1/me'));
});

test('only the listed origins are let in, on streams and refusals too', async () => {
  const listed = 'https://app.example.com';
  const { api, url, baton, another, token } = await serve({ origins: [listed] });
  const closed = clientOf((await another({ origins: undefined })).url, token);
  await baton.create({ id: 's' });
  const from = (origin: string) => ({
    headers: { origin, 'access-control-request-method': 'POST', 'access-control-request-headers': 'authorization' },
  });
  const allowed = ({ headers }) => headers.get('access-control-allow-origin');

  const preflight = await clientOf(url)('OPTIONS', EVENTS, from(listed));
  expect([preflight.status, allowed(preflight)]).toEqual([204, listed]);
  const read = await api('GET', '/v1/sessions/s/stream', from(listed));
  expect(allowed(read)).toBe(listed);
  expect(read.headers.get('access-control-expose-headers')).toContain('Stream-Next-Offset');
  expect(allowed(await clientOf(url)('GET', EVENTS, from(listed)))).toBe(listed);
  for (const method of ['OPTIONS', 'GET']) {
    expect(allowed(await api(method, EVENTS, from(`${listed}.example.org`)))).toBeNull();
    expect(allowed(await closed(method, EVENTS, from(listed)))).toBeNull();
  }
  await expect(startGateway({ baton, port: 0, origins: ['*'] })).rejects.toMatchObject({ path: 'options.origins[0]' });
});

test("mounted in a user's server, it serves the page under its prefix and leaves the other routes alone", async () => {
  const { baton, token } = await serve();
  const app = Fastify();
  await app.register(rateLimit, { max: 1_000 });
  await app.register(gateway, { baton, prefix: '/baton' });
  app.post('/own', async ({ body }) => ({ body }));
  const url = await app.listen({ port: 0, host: '127.0.0.1' });
  const anyone = clientOf(url);

  const own = await anyone('POST', '/own', { raw: 'text' });
  expect([own.json, own.headers.get('content-security-policy')]).toEqual([{ body: 'text' }, null]);
  expect((await fetch(`${url}/baton`)).url).toBe(`${url}/baton/`);
  const page = await anyone('GET', '/baton/');
  const [script] = /assets\/[\w-]+\.js/.exec(page.text) ?? [];
  expect(page.headers.get('content-security-policy')).toMatch(
    /^default-src 'none'; script-src 'self'; style-src 'self';/,
  );
  expect((await anyone('GET', `/baton/${script}`)).headers.get('content-type')).toContain('text/javascript');
  for (const name of ['..%2Findex.html', 'none.js', 'a%00.js'])
    expect((await anyone('GET', `/baton/assets/${name}`)).status).toBe(404);
  expect((await anyone('GET', '/baton/v1/nowhere')).status).toBe(401);

  const id = 'x'.repeat(512);
  await baton.create({ id });
  const headers = { authorization: `Bearer ${token}` };
  expect((await fetch(`${url}/baton/v1/claims`, { headers })).status).toBe(405);
  const open = await fetch(`${url}/baton/v1/sessions/-/stream?live=sse&id=${id}`, { headers });
  await app.close();
  expect(await open.text()).toContain('event: control');
});

test('`baton gateway` serves metrics, and at SIGTERM ends its streams and exits cleanly', async () => {
  const { env, token, baton } = await serve();
  await baton.create({ id: 's' });
  const { url, stop } = await spawnGateway(env);
  const api = clientOf(url, token);
  await api('POST', EVENTS, { body: { events: [note(1)] } });
  const open = await fetch(`${url}/v1/sessions/s/stream?live=sse`, { headers: { authorization: `Bearer ${token}` } });
  const { text } = await api('GET', '/metrics');
  expect(text).toContain('baton_gateway_requests_total{method="POST",route="/v1/sessions/:id/events",status="200"} 1');
  expect(text).toContain('baton_gateway_open_requests 1');
  expect(text).toContain('baton_appended_events_total 1');
  await expect(startGateway({ baton, port: Number(new URL(url).port) })).rejects.toThrow(/EADDRINUSE.*another port/);

  expect(await stop('SIGTERM', 9_000)).toEqual({ code: 0, signal: null });
  expect(await open.text()).toContain('"seq":2');
});
