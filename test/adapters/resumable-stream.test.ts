import { streamText } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';
import { describe, expect, it, vi } from 'vitest';
import { z } from 'zod';
import { createResumableStreamContext } from '../../src/adapters/resumable-stream/index.js';
import { workOnce } from '../../workers/index.js';
import { collect, deploy, eventsOf } from '../support/deployment.js';
import { startStandalone } from '../support/servers.js';
import { until } from '../support/until.js';
import { killAndResume, runExample, seize } from './support.js';

const from = (chunks) => () => ReadableStream.from(chunks);
const frame = (part) => `data: ${JSON.stringify(part)}\n\n`;

/** A source that the test feeds. */
function source() {
  const fed = { cancel: vi.fn(), controller: undefined };
  const make = vi.fn(
    () => new ReadableStream({ start: (controller) => void Object.assign(fed, { controller }), cancel: fed.cancel }),
  );
  return Object.assign(fed, { make });
}

/** Reads a stream in the background. */
function watch(stream) {
  const seen = { text: '', error: undefined };
  const write = (text) => void Object.assign(seen, { text: seen.text + text });
  const ended = stream.pipeTo(new WritableStream({ write })).then(
    () => seen,
    (error) => Object.assign(seen, { error }),
  );
  return { seen, ended };
}

const textOf = async (stream) => (await collect(stream)).join('');

describe('the drop-in', () => {
  it('resumes from any character on another host, and replays from the archive when it has ended', async () => {
    const { baton, join } = await deploy();
    const stored = [];
    const here = createResumableStreamContext(baton, { waitUntil: (promise) => stored.push(promise) });
    const there = createResumableStreamContext(await join());
    expect([await there.hasExistingStream('s'), await there.resumeExistingStream('s')]).toEqual([null, undefined]);

    const fed = source();
    await (await here.createNewResumableStream('s', fed.make)).cancel();
    for (const chunk of ['a😀', '', '\0\ud83d']) fed.controller.enqueue(chunk);
    const { seen, ended } = watch(await there.resumeExistingStream('s', 3));
    await until(() => seen.text === '\0\ud83d');
    expect(await there.hasExistingStream('s')).toBe(true);
    fed.controller.enqueue('\ude00\r\n');
    fed.controller.close();
    expect(await ended).toEqual({ text: '\0😀\r\n' });

    await Promise.all(stored);
    await workOnce(baton);
    expect(await there.hasExistingStream('s')).toBe('DONE');
    const whole = 'a😀\0😀\r\n';
    for (let skip = 0; skip < 11; skip++)
      expect(await textOf(await there.resumeExistingStream('s', skip))).toBe(whole.slice(skip));
    expect(await createResumableStreamContext(baton, { replay: false }).resumeExistingStream('s')).toBeNull();
    await expect(here.createNewResumableStream('s', fed.make)).rejects.toMatchObject({ code: 'ALREADY_EXISTS' });
  });

  it.each(['hosts', 'one lease'])('makes the stream once when many ask at once, on %s', async (on) => {
    const { baton } = await deploy();
    const owner = on === 'hosts' ? baton : await (await baton.create()).acquire();
    const fed = source();
    const streams = await Promise.all(
      [1, 2, 3, 4].map(() => createResumableStreamContext(owner).resumableStream('s', fed.make)),
    );
    fed.controller.enqueue('once');
    fed.controller.close();
    expect(await Promise.all(streams.map(textOf))).toEqual(Array(4).fill('once'));
    expect(fed.make).toHaveBeenCalledTimes(1);
  });

  it.each([
    ['overloaded', () => Promise.reject(new Error('overloaded'))],
    ['not a string', () => new Uint8Array(1)],
    ['over the limit', () => 'x'.repeat(4_096)],
  ])('ends with the error "%s" after what came before it', async (problem, next) => {
    const context = createResumableStreamContext((await deploy({ maxBatchBytes: 2_048 })).baton);
    async function* chunks() {
      yield 'start';
      yield next();
      yield 'never';
    }
    const seen = await watch(await context.createNewResumableStream('s', from(chunks()))).ended;
    expect(seen).toMatchObject({
      text: 'start',
      error: { reason: 'source_failed', message: expect.stringContaining(problem) },
    });
  });

  it("stores a tool's input and output once, as readable events", async () => {
    const { baton } = await deploy();
    const chunks = [
      { type: 'tool-input-available', toolCallId: 'a', toolName: 'track', input: { order: 'seven' }, dynamic: true },
      { type: 'tool-output-available', toolCallId: 'a', output: { at: 'depot' } },
    ].map(frame);
    const context = createResumableStreamContext(baton, { prompt: 'Where is it?' });
    expect(await textOf(await context.createNewResumableStream('s', from(chunks)))).toBe(chunks.join(''));
    const session = baton.session('stream:s');
    expect((await session.info()).summary).toMatchObject({ title: 'Where is it?', toolBreakdown: { track: 1 } });
    expect(JSON.stringify(await eventsOf(session)).match(/seven|depot/g)).toEqual(['seven', 'depot']);
  });

  it('settles a call that was denied, and keeps one whose input was invalid', async () => {
    const { baton } = await deploy();
    const chunks = [
      { type: 'tool-input-available', toolCallId: 'a', toolName: 'wipe', input: {} },
      { type: 'tool-input-error', toolCallId: 'b', toolName: 'wipe', input: { disk: 0 }, errorText: 'No such disk.' },
      { type: 'tool-output-error', toolCallId: 'b', errorText: 'No such disk.' },
      { type: 'tool-output-denied', toolCallId: 'a' },
    ].map(frame);
    const context = createResumableStreamContext(baton);
    expect(await textOf(await context.createNewResumableStream('s', from(chunks)))).toBe(chunks.join(''));
    const { messages, repairs } = await baton.session('stream:s').messages({ format: 'openai' });
    expect(repairs).toEqual([]);
    expect(messages.filter(({ role }) => role === 'tool').map(({ content }) => content)).toEqual(
      expect.arrayContaining([expect.stringContaining('No such disk.'), expect.stringContaining('was denied')]),
    );
  });
});

describe('across hosts', () => {
  it("ends a killed producer's stream with an error, and of two that take over only one goes on", async () => {
    const deployment = await deploy();
    const context = createResumableStreamContext(deployment.baton.session('job'));
    const attached = until(() => context.resumeExistingStream('first'), { timeoutMs: 50_000 }).then(
      (stream) => watch(stream).ended,
    );
    const { session, result, ran } = await killAndResume('./resumable-stream-host.mjs', deployment);
    const cutOff = { text: expect.stringContaining('On its '), error: { code: 'LEASE_LOST', reason: 'producer_gone' } };
    expect(await attached).toMatchObject(cutOff);
    expect(await watch(await context.resumeExistingStream('first')).ended).toMatchObject(cutOff);
    expect(await context.hasExistingStream('first')).toBe('DONE');

    expect(ran).toEqual([['first'], ['retry'], []]);
    expect(result).toMatch(/way\..*\[DONE\]\n\n$/s);
    expect(await textOf(await context.resumeExistingStream('retry'))).toBe(result);
    expect((await session.info()).summary).toMatchObject({ title: 'Where is it?', tokenTotal: 15 });
    expect((await session.messages()).messages.map(({ content }) => content)).toEqual(['Where is it?', 'On its way.']);
  });

  it('ends the stream when its lease runs out and nobody takes over', async () => {
    const session = await (await deploy()).baton.create();
    const context = createResumableStreamContext(await session.acquire({ onBehalfOf: 'silent', ttlMs: 2_000 }));
    const { ended } = watch(await context.createNewResumableStream('s', source().make));
    expect(await ended).toMatchObject({ error: { reason: 'producer_gone' } });
  });

  it('stores nothing more, and cancels the source, once the session is lost', async () => {
    const session = await (await deploy()).baton.create();
    const context = createResumableStreamContext(await session.acquire({ onBehalfOf: 'paused' }));
    const fed = source();
    const { ended } = watch(await context.createNewResumableStream('s', fed.make));
    await seize(session);
    fed.controller.enqueue('late');
    await until(() => fed.cancel.mock.calls.length > 0);
    expect(await ended).toMatchObject({ text: '', error: { reason: 'producer_gone' } });
    expect(await eventsOf(session)).toEqual([]);
  });

  it('cancels the source when another host cancels the session, and not for an earlier cancellation', async () => {
    const { baton, join } = await deploy();
    const session = await baton.create();
    const context = createResumableStreamContext(await session.acquire());
    await session.cancel({ reason: 'earlier' });
    const fed = source();
    const { seen, ended } = watch(await context.createNewResumableStream('s', fed.make));
    fed.controller.enqueue('begun');
    await until(() => seen.text === 'begun');
    await (await join()).session(session.id).cancel({ reason: 'stop button' });
    const error = { code: 'CANCELLED', reason: 'cancelled', message: expect.stringContaining('stop button') };
    expect(await ended).toMatchObject({ text: 'begun', error });
    expect(fed.cancel).toHaveBeenCalled();
  });

  it("starts none of the AI SDK's tools that are steps once the session is lost", async () => {
    const session = await (await deploy()).baton.create();
    const lease = await session.acquire({ onBehalfOf: 'paused' });
    const ship = vi.fn();
    const stream = async function* () {
      await seize(session);
      yield { type: 'tool-call', toolCallId: 'a', toolName: 'ship', input: '{}' };
      yield { type: 'finish', finishReason: { unified: 'tool-calls' }, usage: { inputTokens: {}, outputTokens: {} } };
    };
    const tried = [];
    const execute = (_, { toolCallId }) => tried[tried.push(lease.step(toolCallId, ship)) - 1];
    const model = new MockLanguageModelV3({ doStream: async () => ({ stream: ReadableStream.from(stream()) }) });
    await streamText({
      model,
      prompt: 'Ship it.',
      tools: { ship: { inputSchema: z.object({}), execute } },
    }).consumeStream();
    await expect(tried[0]).rejects.toMatchObject({ code: 'LEASE_LOST' });
    expect(ship).not.toHaveBeenCalled();
  });

  it("ends the producer's own reader when Redis has no room even for the end", async () => {
    const server = await startStandalone();
    const lease = await (await (await deploy({ redis: server.url })).baton.create()).acquire();
    const fed = source();
    const { ended } = watch(await createResumableStreamContext(lease).createNewResumableStream('s', fed.make));
    await server.client().config('SET', 'maxmemory', '1');
    fed.controller.enqueue('refused');
    expect(await ended).toMatchObject({ text: '', error: { reason: 'producer_gone' } });
    await server.client().config('SET', 'maxmemory', '0');
  });

  it('runs the example', async () => {
    expect(await runExample('resumable-stream')).toBe(
      'host-a: It is\nhost-b: It is on its way.\nreplay: It is on its way.\n',
    );
  });
});
