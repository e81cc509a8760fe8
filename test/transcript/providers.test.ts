import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Conversation } from '../../src/transcript/messages.js';
import { slowTests } from '../support/servers.js';
import { checkModelMessages, checkModelOrder, checkUIMessages, checkUIOrder } from './providers/ai-sdk.js';
import { checkAnthropic } from './providers/anthropic.js';
import { BLOCKS, JPEG, logs } from './providers/logs.js';
import { checkOpenAI } from './providers/openai.js';
import { CORPUS, calls, corpusFacts, FIXTURES, hasCorpus, load, recordsOf, result } from './support.js';

const CHECKS = { anthropic: checkAnthropic, openai: checkOpenAI, 'ai-sdk': checkModelOrder, 'ai-sdk-ui': checkUIOrder };
/** These run both versions of the SDK, and cost a hundred times as much. */
const SDK_CHECKS = { 'ai-sdk': checkModelMessages, 'ai-sdk-ui': checkUIMessages };

async function expectAccepted(checks, conversation, options = {}) {
  for (const [format, check] of Object.entries(checks)) {
    const { messages } = conversation.messages({ ...options, format });
    const broken = await check(messages);
    if (broken.length > 0) expect.fail(`${format}: ${broken.join('; ')}\n${JSON.stringify(messages).slice(0, 2000)}`);
  }
}

function* cuts(events) {
  const conversation = new Conversation({ partial: false });
  for (const record of recordsOf(events)) {
    conversation.add(record);
    yield conversation;
  }
}

const whole = (events) => [...cuts(events)].at(-1) ?? new Conversation({ partial: false });

it.each(Object.entries(BLOCKS))('each block of %s is accepted in each place', async (_, blocks) => {
  const inEachPlace = (content) => [
    { type: 'user_input', content },
    { type: 'llm_response', content },
    calls('a', 'b'),
    result('a', content),
    { ...result('b', content), isError: true },
  ];
  for (const block of blocks) await expectAccepted(CHECKS, whole(inEachPlace([block])));
  await expectAccepted({ ...CHECKS, ...SDK_CHECKS }, whole(inEachPlace(blocks)));
});

describe('any log', () => {
  const options = fc.record(
    { last: fc.nat(6), unanswered: fc.constantFrom('error', 'drop'), uniqueIds: fc.constant(true) },
    { requiredKeys: [] },
  );
  const runs = (count) => ({ seed: 15, numRuns: slowTests ? count * 10 : count });

  it('is accepted in each format, cut at any record, and stays as it was', async () => {
    const isAccepted = async (events, chosen) => {
      const before = JSON.stringify(events);
      for (const conversation of cuts(events)) await expectAccepted(CHECKS, conversation, chosen);
      expect(JSON.stringify(events)).toBe(before);
    };
    await fc.assert(fc.asyncProperty(logs, options, isAccepted), runs(250));
  }, 300_000);

  it('is accepted by both versions of the AI SDK', async () => {
    const isAccepted = (events, chosen) => expectAccepted(SDK_CHECKS, whole(events), chosen);
    await fc.assert(fc.asyncProperty(logs, options, isAccepted), runs(80));
  }, 300_000);

  it.each(['anthropic', 'openai', 'ai-sdk'])(
    'needs no second repair after a compaction to its %s messages',
    (format) => {
      const isSettled = (events) => {
        const { messages } = whole(events).messages({ format });
        const kept = messages.map((message) => ({ ...message, content: message.content ?? [] }));
        const { repairs } = whole([{ type: 'compaction', messages: kept }]).messages({ format });
        expect(repairs).toEqual([]);
      };
      fc.assert(fc.property(logs, isSettled), runs(150));
    },
  );

  it('keeps the id of each UI message as it grows', () => {
    const keepsIds = (events) => {
      let before = [];
      for (const conversation of cuts(events.filter(({ type }) => type !== 'compaction'))) {
        const ids = conversation.messages({ format: 'ai-sdk-ui' }).messages.map(({ id }) => id);
        expect(ids.slice(0, before.length)).toEqual(before);
        expect(conversation.messages({ format: 'ai-sdk-ui', last: 1 }).messages[0]?.id).toBe(ids.at(-1));
        before = ids;
      }
    };
    fc.assert(fc.property(logs, keepsIds), runs(150));
  });
});

/** Every cut takes the square of a file's length, so of a long file only the slow tests try them all. */
async function expectAcceptedAtEveryCut(path) {
  const events = await load(path);
  const every = slowTests || events.length <= 50 ? 1 : Math.ceil(events.length / 8);
  let count = 0;
  for (const conversation of cuts(events)) if (++count % every === 0) await expectAccepted(CHECKS, conversation);
  await expectAccepted({ ...CHECKS, ...SDK_CHECKS }, whole(events));
}

it.each(['claude-code.jsonl', 'codex.jsonl', 'chat.json', 'flat.jsonl'])('%s is accepted, cut at any record', (name) =>
  expectAcceptedAtEveryCut(join(FIXTURES, name)),
);

describe.skipIf(!hasCorpus)('public transcripts (skipped where ../shared is absent)', () => {
  it.each(Object.keys(corpusFacts))(
    '%s is accepted, cut at any record',
    (name) => expectAcceptedAtEveryCut(join(CORPUS, name)),
    900_000,
  );
});

describe('the checkers refuse', () => {
  const user = (...content) => ({ role: 'user', content });
  const assistant = (...content) => ({ role: 'assistant', content });
  const use = { type: 'tool_use', id: 'a', name: 'run', input: {} };
  const answer = { type: 'tool_result', tool_use_id: 'a', content: 'ok' };
  const pair = (call, result) => [assistant({ ...use, ...call }), user({ ...answer, ...result })];
  const chat = (id) => ({
    role: 'assistant',
    content: null,
    tool_calls: [{ id, type: 'function', function: { name: 'run', arguments: '' } }],
  });
  const call = { type: 'tool-call', toolCallId: 'a', toolName: 'run', input: {} };

  it.each([
    [checkAnthropic, /id is plain/, pair({ id: 'a.b' }, { tool_use_id: 'a.b' })],
    [checkAnthropic, /id is unique/, [...pair(), ...pair()]],
    [checkAnthropic, /error is not empty/, pair({}, { content: '', is_error: true })],
    [checkAnthropic, /allowed in its place/, pair({}, { content: [{ type: 'directory' }] })],
    [checkAnthropic, /one result/, [assistant(use)]],
    [checkAnthropic, /unknown: index/, [user({ type: 'text', text: 'a', index: 0 })]],
    [
      checkAnthropic,
      /of its media type/,
      [user({ type: 'image', source: { type: 'base64', media_type: 'image/png', data: JPEG } })],
    ],
    [checkOpenAI, /before the next message/, [chat('a')]],
    [checkOpenAI, /1 to 40/, [chat('a'.repeat(41))]],
    [checkOpenAI, /known type/, [user({ type: 'image' })]],
    [checkModelMessages, /version 6: Tool result is missing.*version 7: Tool result is missing/s, [assistant(call)]],
    [checkModelMessages, /version 7: .*System messages/, [{ role: 'system', content: 's' }]],
    [
      checkUIMessages,
      /version 6.*version 7/s,
      [{ id: 'm', role: 'assistant', parts: [{ ...call, type: 'tool-run', state: 'output-denied' }] }],
    ],
  ])('case %#: $1', async (check, rule, messages) => {
    expect((await check(messages)).join()).toMatch(rule);
  });
});
