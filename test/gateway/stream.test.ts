import { once } from 'node:events';
import { get, type IncomingMessage } from 'node:http';
import { stream } from '@durable-streams/client';
import { EventSource } from 'undici';
import { describe, expect, onTestFinished, test } from 'vitest';
import type { Baton, SessionRecord } from '../../src/index.js';
import { until } from '../support/until.js';
import { note, range, seqsOf, serve, spawnGateway, untilStatus } from './support.js';

const STREAM = '/v1/sessions/s/stream';
const notes = (count: number, text?: string) => range(1, count).map((n) => note(n, text));

/** Follows with the stock client. `failed` resolves when its connection is lost. */
async function follow(url: string, token: string, live: 'sse' | 'long-poll', offset?: string) {
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const response = await stream<SessionRecord>({
    url: url + STREAM,
    headers: { authorization: `Bearer ${token}` },
    live,
    offset,
    signal: stop.signal,
    backoffOptions: { initialDelay: 10, maxDelay: 10, multiplier: 1, maxRetries: 0 },
  });
  const reader = {
    seqs: [] as number[],
    offset,
    failed: response.closed.catch(() => undefined),
    stop: () => stop.abort(),
  };
  response.subscribeJson(({ items, offset }) => {
    reader.seqs.push(...seqsOf([...items]));
    reader.offset = offset;
  });
  return reader;
}

async function openRaw(url: string, token: string, headers = {}) {
  const request = get(url, { agent: false, headers: { authorization: `Bearer ${token}`, ...headers } });
  onTestFinished(() => void request.destroy());
  const [response] = await once(request, 'response');
  return (response as IncomingMessage).setEncoding('utf8').on('error', () => undefined);
}

function textOf(response: IncomingMessage) {
  let text = '';
  response.on('data', (chunk) => {
    text += chunk;
  });
  return () => text;
}

const seqsIn = (text: string) => [...text.matchAll(/\{"seq":(\d+),/g)].map(([, seq]) => Number(seq));

describe('the stock Durable Streams client', () => {
  test.each(['long-poll', 'sse'] as const)('catches up, follows across a handoff and resumes, by %s', async (live) => {
    const { url, token, baton } = await serve();
    const session = await baton.create({ id: 's', events: notes(250, 'two\nlines \u2028') });
    const reader = await follow(url, token, live);
    const lease = await session.acquire();
    for (const event of notes(20)) await lease.append(event);
    await lease.handoff({ to: { actor: 'ann' } });
    const { lastSeq } = await session.append(note(0));
    await until(() => reader.seqs.at(-1) === lastSeq);
    expect(reader.seqs).toEqual(range(1, lastSeq));
    reader.stop();

    await session.append(notes(3));
    const [resumed, fresh] = [await follow(url, token, live, reader.offset), await follow(url, token, live, 'now')];
    await session.append(note(0));
    await until(() => resumed.seqs.at(-1) === lastSeq + 4 && fresh.seqs.length > 0);
    expect([resumed.seqs, fresh.seqs]).toEqual([range(lastSeq + 1, lastSeq + 4), [lastSeq + 4]]);
  });

  test('gets the whole of a long session when it is not live', async () => {
    const { url, token, baton } = await serve();
    await baton.create({ id: 's', events: notes(3_000, 'x'.repeat(500)) });
    const response = await stream<SessionRecord>({
      url: url + STREAM,
      headers: { authorization: `Bearer ${token}` },
      live: false,
    });
    expect(seqsOf(await response.json())).toEqual(range(1, 3_002));
  });
});

test("the protocol's headers and refusals", async () => {
  const { api, baton, gateway } = await serve({ maxOpen: 1 });
  const session = await baton.create({ id: 's' });
  const { headers } = await api('GET', STREAM);
  expect(headers.get('stream-next-offset')).toBe('0000000000000001');
  expect(headers.get('stream-up-to-date')).toBe('true');
  const cached = { headers: { 'if-none-match': headers.get('etag') as string } };
  expect((await api('GET', STREAM, cached)).status).toBe(304);
  await session.append(note(1));
  expect((await api('GET', STREAM, cached)).json).toHaveLength(2);
  expect((await api('HEAD', STREAM)).headers.get('stream-next-offset')).toBe('0000000000000002');
  const now = await api('GET', `${STREAM}?offset=now`);
  expect([now.json, now.headers.get('cache-control')]).toEqual([[], 'no-store']);

  for (const query of ['offset=x', 'offset=', 'offset=-2', 'offset=1&offset=2', 'live=maybe']) {
    expect((await api('GET', `${STREAM}?${query}`)).status, query).toBe(400);
  }
  expect((await api('GET', `${STREAM}?offset=3`)).json).toMatchObject({ code: 'SEQ_CONFLICT', actual: 2 });
  expect((await api('POST', STREAM, { body: [note(2)] })).status).toBe(405);

  const poll = until(async () => {
    const answer = await api('GET', `${STREAM}?offset=2&live=long-poll&cursor=999999999999`);
    return answer.status !== 429 && answer;
  });
  await untilStatus(429, () => api('GET', STREAM));
  await gateway.close();
  const ended = await poll;
  expect(ended.status).toBe(204);
  expect(Object.fromEntries(ended.headers)).toMatchObject({
    'stream-next-offset': '0000000000000002',
    'stream-cursor': '1000000000000',
  });
});

test('Last-Event-ID wins over the offset, and a deleted session ends its stream', async () => {
  const { url, token, baton } = await serve();
  const session = await baton.create({ id: 's', events: notes(5) });
  const response = await openRaw(`${url}${STREAM}?offset=-1&live=sse`, token, { 'last-event-id': '0000000000000004' });
  const text = textOf(response);
  await until(() => text().includes('"upToDate":true'));
  expect(seqsIn(text())).toEqual([5, 6, 7]);
  expect(text()).toContain('event: data\nid: 0000000000000007\n');
  await Promise.all([once(response, 'end'), session.delete()]);
});

test('a gateway that is killed mid-stream loses and repeats nothing, for any reader', async () => {
  const { api, token, baton, env, another } = await serve();
  const lease = await (await baton.create({ id: 's' })).acquire();
  const doomed = await spawnGateway(env);
  const source = new EventSource(
    `${doomed.url}${STREAM}?token=${(await api('POST', '/v1/sessions/s/tokens')).json.token}`,
  );
  onTestFinished(() => source.close());
  const plain: number[] = [];
  source.addEventListener('data', (message) => plain.push(...seqsOf(JSON.parse((message as MessageEvent).data))));
  const modes = ['sse', 'long-poll'] as const;
  const before = await Promise.all(modes.map((live) => follow(doomed.url, token, live)));

  let writing = true;
  const written = (async () => {
    while (writing) await lease.append(notes(3, 'x'.repeat(300)));
    return (await lease.append(note(0))).lastSeq;
  })();
  await until(() => [plain, ...before.map(({ seqs }) => seqs)].every((seqs) => seqs.length > 100));
  await doomed.stop('SIGKILL');
  await Promise.all(before.map(({ failed }) => failed));
  // Another process at the same address, as behind a load balancer. The EventSource finds it by itself.
  const { url } = await another({ port: Number(new URL(doomed.url).port) });
  const after = await Promise.all(modes.map((live, at) => follow(url, token, live, before[at].offset)));
  writing = false;
  const lastSeq = await written;

  await until(() => [plain, ...after.map(({ seqs }) => seqs)].every((seqs) => seqs.at(-1) === lastSeq));
  expect(plain).toEqual(range(1, lastSeq));
  for (const at of [0, 1]) expect([...before[at].seqs, ...after[at].seqs]).toEqual(range(1, lastSeq));
});

/** The real library, with a count of the reads that are open and of the records that they have been asked for. */
function countReads(baton: Baton) {
  const counts = { open: 0, records: 0 };
  const prototype = Object.getPrototypeOf(baton.session('any'));
  const { read } = prototype;
  onTestFinished(() => {
    prototype.read = read;
  });
  prototype.read = async function* (options: object) {
    counts.open++;
    try {
      for await (const record of read.call(this, options)) {
        counts.records++;
        yield record;
      }
    } finally {
      counts.open--;
    }
  };
  return counts;
}

test('a reader that takes nothing has little read for it, holds up nobody, and later gets everything', async () => {
  const { url, token, baton } = await serve();
  const session = await baton.create({ id: 's' });
  const counts = countReads(baton);
  const stalled = await openRaw(`${url}${STREAM}?live=sse`, token);
  const quick = await openRaw(`${url}${STREAM}?live=sse`, token);
  const arriving = (response: IncomingMessage) => {
    const seqs: number[] = [];
    let rest = '';
    response.on('data', (chunk) => {
      const lines = (rest + chunk).split('\n');
      rest = lines.pop() as string;
      seqs.push(...lines.flatMap(seqsIn));
    });
    return seqs;
  };
  const quickSeqs = arriving(quick);
  // 40 MB, of which the sockets' buffers hold some 10 at most.
  for (let batch = 0; batch < 40; batch++) await session.append(notes(20, 'x'.repeat(50_000)));
  const download = await openRaw(url + STREAM, token);
  const quickDownload = await openRaw(url + STREAM, token);
  await Promise.all([until(() => quickSeqs.length === 801), once(quickDownload.resume(), 'end')]);
  // The stalled stream lets go of its read, which leaves the quick stream's and the stalled download's.
  await until(() => counts.open === 2);
  expect(counts.records).toBeGreaterThan(2 * 801);
  expect(counts.records).toBeLessThan(3 * 801);

  const stalledSeqs = arriving(stalled);
  await Promise.all([until(() => stalledSeqs.length >= 801), once(download.resume(), 'end')]);
  expect(stalledSeqs).toEqual(range(1, 801));
});
