import { APICallError, RetryError } from 'ai';
import OpenAI from 'openai';
import { describe, expect, test } from 'vitest';
import { askApproval } from '../../src/adapters/shared/approvals.js';
import { providerError } from '../../src/adapters/shared/provider-errors.js';
import { StepKeys } from '../../src/adapters/shared/steps.js';
import { input, questionsOf, refusal, says, withAgent } from '../features/turns/support.js';

describe("a provider's error", () => {
  const ofOpenAI = (status, headers = {}, error = {}) =>
    OpenAI.APIError.generate(status, { error: { message: 'No.', ...error } }, undefined, new Headers(headers));
  const ofAiSdk = (statusCode, more = {}) =>
    new APICallError({ message: 'No.', url: '', requestBodyValues: {}, statusCode, ...more });
  const verdict = (error) => {
    const { final, retryAfterMs } = providerError(error) as never;
    return final ? 'final' : (retryAfterMs ?? 'again');
  };

  test('is final when the provider would give it again', () => {
    const final = [400, 401, 403, 404, 413, 422];
    for (const make of [ofOpenAI, ofAiSdk]) {
      expect(final.map((status) => verdict(make(status)))).toEqual(final.map(() => 'final'));
      expect([408, 409, 429, 500, 529].map((status) => verdict(make(status)))).toEqual(Array(5).fill('again'));
    }
    expect(verdict(ofOpenAI(429, {}, { code: 'insufficient_quota' }))).toBe('final');
    expect(verdict(ofAiSdk(429, { data: { error: { code: 'insufficient_quota' } } }))).toBe('final');
    expect(verdict(ofOpenAI(500, { 'x-should-retry': 'false' }))).toBe('final');
    expect(verdict(new Error('Wrapped.', { cause: ofOpenAI(400) }))).toBe('final');
    expect(providerError(ofOpenAI(400, {}, { code: 'too_long' }))).toMatchObject({
      message: '400 No.',
      status: 400,
      code: 'too_long',
    });
  });

  test('says when to try again', () => {
    expect(verdict(ofOpenAI(429, { 'retry-after': '2' }))).toBe(2_000);
    expect(verdict(ofOpenAI(429, { 'retry-after': '2', 'retry-after-ms': '1500' }))).toBe(1_500);
    const errors = [ofAiSdk(503, { responseHeaders: { 'Retry-After': '3' } })];
    expect(verdict(new RetryError({ message: 'Spent.', reason: 'maxRetriesExceeded', errors }))).toBe(3_000);
    const inAnHour = new Date(Date.now() + 3_600_000).toUTCString();
    expect(verdict(ofOpenAI(503, { 'retry-after': inAnHour }))).toBeGreaterThan(3_500_000);
    for (const unusable of ['0', '-1', 'soon', 'Infinity', new Date(0).toUTCString()])
      expect(verdict(ofOpenAI(429, { 'retry-after': unusable }))).toBe('again');
  });

  test('without a status is left as it is', () => {
    for (const error of [new OpenAI.APIConnectionError({}), 'text', undefined])
      expect(providerError(error)).toBe(error);
  });
});

test("a call's key goes by its name, its input and its count, and not by its id or the order of other calls", () => {
  const [a, b] = [1, 2].map((order) => ({ name: 'ship', input: { order, fast: true } }));
  const [first, second] = [new StepKeys(), new StepKeys()];
  const keys = [a, b, a].map((call, at) => first.ofCall({ ...call, id: `old${at}` }));
  expect(new Set(keys).size).toBe(3);
  const again = [{ ...b, input: { fast: true, order: 2 } }, a, a].map((call) => second.ofCall({ ...call, id: 'new' }));
  expect(again).toEqual([keys[1], keys[0], keys[2]]);
  expect(new Set([undefined, ...keys].map((under) => new StepKeys(under).next('model'))).size).toBe(4);
});

describe('an approval', () => {
  const asking = (call, options?) =>
    withAgent(async (turn) => says(JSON.stringify(await askApproval(turn, 'may', call, options))));
  const decisionOf = async (session, turn) => JSON.parse((await session.turns.wait(turn)).reply[0].content);

  test('takes only the fields of its choice', async () => {
    const { session } = await asking({ name: 'pay', input: { amount: 9 } });
    const { lastSeq } = await session.send(input('a'));
    const [{ id, fields }] = await questionsOf(session);
    expect(fields).toEqual({ approve: ['input'], deny: ['reason'] });
    for (const wrong of [{ input: {} }, { choice: 'deny', input: {} }, { choice: 'toString' }, ['approve'], null])
      expect(await refusal(session.answer(id, wrong))).toMatchObject({ code: 'INVALID_INPUT' });
    await session.answer(id, { choice: 'approve' });
    expect(await decisionOf(session, lastSeq)).toEqual({ approved: true, input: { amount: 9 }, edited: false });
  });

  test('is denied at its deadline', async () => {
    const { session } = await asking({ name: 'pay' }, { approvalTimeoutMs: 1 });
    expect(await decisionOf(session, (await session.send(input('a'))).lastSeq)).toEqual({
      approved: false,
      message: 'This call was not run: nobody approved it in time.',
    });
  });

  test('can be asked about an input that is larger than a question', async () => {
    const { session } = await asking({ name: 'write', input: { text: '\u0001"é'.repeat(50_000) } });
    const { lastSeq } = await session.send(input('a'));
    const [{ id, data }] = await questionsOf(session);
    expect(data).toMatchObject({ name: 'write', inputStart: expect.stringMatching(/^{"text"/) });
    await session.answer(id, 'approve');
    expect((await decisionOf(session, lastSeq)).input.text).toHaveLength(150_000);
  });
});
