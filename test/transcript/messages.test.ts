import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Conversation } from '../../src/transcript/messages.js';
import {
  CORPUS,
  calls,
  checkpoint,
  corpusFacts,
  FIXTURES,
  fold,
  hasCorpus,
  load,
  recordsOf,
  result,
  rewound,
  says,
  user,
} from './support.js';

const blocksOf = (message) => (Array.isArray(message?.content) ? message.content : []);
const idsOf = (message, type, key) => blocksOf(message).flatMap((block) => (block.type === type ? [block[key]] : []));

/** Each message in short: `a:` or `u:`, then its text, `>call` and `<result`. */
function outline(events, options = {}) {
  const short = (block) =>
    block.text ?? (block.id ? `>${block.id}` : `<${block.tool_use_id}${block.is_error ? '!' : ''}`);
  return fold(events)
    .messages(options)
    .messages.map(({ role, content }) => `${role[0]}:${typeof content === 'string' ? content : content.map(short)}`);
}

function expectPaired(conversation, options = {}) {
  const { messages } = conversation.messages(options);
  const made = [undefined, ...messages].map((message) => idsOf(message, 'tool_use', 'id').sort().join());
  const answered = [...messages, undefined].map((message) =>
    idsOf(message, 'tool_result', 'tool_use_id').sort().join(),
  );
  expect(answered).toEqual(made);
  expect(messages.every((message) => message.content.length > 0)).toBe(true);

  const chat = conversation.messages({ ...options, format: 'openai' }).messages;
  let open = [];
  for (const message of [...chat, { role: 'user' }]) {
    const isValid = message.role === 'tool' ? open.includes(message.tool_call_id) : open.length === 0;
    if (!isValid) expect.fail(`${message.role} message with open calls [${open}]`);
    if (message.role === 'tool') open.splice(open.indexOf(message.tool_call_id), 1);
    else open = (message.tool_calls ?? []).map((call) => call.id);
  }
}

const start = (id) => ({ type: 'tool_call_start', id, name: 'run', input: { id } });
const run = (context) => ({ type: 'in_flight_start', context });
const end = (reason) => ({ type: 'in_flight_end', reason });
const compaction = (...messages) => ({ type: 'compaction', messages });
const retracted = (count) => ({ type: 'retracted', count });
const sent = (text) => ({ ...user(text), from: { host: 'other' } });

describe('messages', () => {
  it.each([
    ['results form one message', [calls('a', 'b'), result('a'), result('b')], ['a:>a,>b', 'u:<a,<b']],
    [
      'consecutive responses form one',
      [says('x'), calls('a'), calls('b'), result('a'), result('b')],
      ['a:x,>a,>b', 'u:<a,<b'],
    ],
    [
      'input waits for open calls',
      [calls('a', 'b'), result('a'), sent('hi'), result('b')],
      ['a:>a,>b', 'u:<a,<b', 'u:hi'],
    ],
    [
      'a late result joins its call',
      [calls('a', 'b'), result('a'), calls('c'), result('b'), result('c')],
      ['a:>a,>b', 'u:<a,<b', 'a:>c', 'u:<c'],
    ],
    [
      'a stale call takes no later result',
      [calls('a'), user('go'), calls('a'), result('a')],
      ['a:>a', 'u:<a!', 'u:go', 'a:>a_2', 'u:<a_2'],
    ],
    [
      'a new run starts a new message',
      [calls('a'), end('interrupted'), run('x'), says('ok')],
      ['a:>a', 'u:<a!', 'a:ok'],
    ],
    ['a second result is left out', [calls('a'), result('a'), result('a')], ['a:>a', 'u:<a']],
    [
      'a call reported thrice is one',
      [
        { ...start('a'), type: 'tool_use' },
        { type: 'llm_response', content: [...says('x').content, ...calls('a').content] },
        start('a'),
        start('a'),
        result('a'),
      ],
      ['a:x,>a', 'u:<a'],
    ],
    ['a call outside a response counts', [says('x'), start('a'), result('a')], ['a:x,>a', 'u:<a']],
    [
      'empty content makes no message',
      [user(''), says(' '), { type: 'llm_response', content: [] }, user('hi')],
      ['u:hi'],
    ],
    ['asides stay out', [user('hi'), { ...says('x'), sidechain: true }], ['u:hi']],
    [
      'the order of appending holds',
      [
        { ...calls('a'), ts: '2026' },
        { ...result('a'), ts: '2026' },
        { ...says('x'), ts: '2020' },
      ],
      ['a:>a', 'u:<a', 'a:x'],
    ],
    [
      'a compaction replaces',
      [calls('a'), compaction({ role: 'user', content: 's' }), result('a'), says('x')],
      ['u:s', 'a:x'],
    ],
    ['one without messages does not', [user('hi'), { type: 'compaction' }], ['u:hi']],
    [
      "a compaction's calls pair",
      [
        compaction(
          { role: 'assistant', content: calls('a', 'b').content },
          { role: 'user', content: [{ type: 'tool_result', tool_use_id: 'a' }] },
        ),
        result('b'),
      ],
      ['a:>a,>b', 'u:<a,<b'],
    ],
    [
      "also in OpenAI's form",
      [
        compaction(
          { role: 'assistant', content: '', tool_calls: [{ id: 'a', function: { name: 'run', arguments: '{}' } }] },
          { role: 'tool', tool_call_id: 'a', content: 'ok' },
        ),
      ],
      ['a:>a', 'u:<a'],
    ],
    ['a rewind undoes a compaction', [user('1'), checkpoint(0), says('x'), compaction(), rewound(0)], ['u:1']],
    ['a rewind to the start clears', [user('1'), checkpoint(0), rewound(-1), user('2')], ['u:2']],
    ['a retraction takes back events', [user('1'), calls('a'), start('a'), result('a'), retracted(2)], ['u:1']],
    [
      "a retraction takes back the user's last messages with all that followed",
      [
        ...[user('1'), says('x'), user('2'), calls('a'), user([{ type: 'tool_result', tool_use_id: 'a' }]), user('3')],
        { type: 'retracted', inputs: 2 },
      ],
      ['u:1', 'a:x'],
    ],
    ['a rewind undoes a retraction', [user('1'), checkpoint(0), retracted(5), rewound(0)], ['u:1']],
  ])('%s', (_, events, expected) => {
    expect(outline(events)).toEqual(expected);
  });

  it('pairs a recurring id in order, and renames it on request', () => {
    const events = [calls('a'), result('a', 'first'), calls('a', 'a_2'), result('a', 'second'), result('a_2', 'third')];
    const contents = fold(events)
      .messages()
      .messages.flatMap((message) => idsOf(message, 'tool_result', 'content'));
    expect(contents).toEqual(['first', 'second', 'third']);
    expect(outline(events, { uniqueIds: true })).toEqual(['a:>a', 'u:<a', 'a:>a_2,>a_2_2', 'u:<a_2,<a_2_2']);
  });

  it('keeps pairs whole in a window', () => {
    const events = [user('hi'), calls('a'), result('a'), says('done')];
    expect([0, 1, 2].map((last) => outline(events, { last }))).toEqual([[], ['a:done'], ['a:>a', 'u:<a', 'a:done']]);
    expect(() => outline(events, { last: -1 })).toThrow(/options\.last/);
    expect(() => outline(events, { format: 'other' })).toThrow(/options\.format/);
  });

  it('reports repairs, and alters neither the log nor later answers', () => {
    const events = [result('z'), user('half \ud83d'), calls('a', 'b'), result('a')];
    const before = structuredClone(events);
    const conversation = fold(events);
    expect(conversation.messages({ unanswered: 'drop' }).repairs.at(-1)).toEqual({
      kind: 'call_dropped',
      seq: 3,
      id: 'b',
    });
    const { messages, repairs } = conversation.messages();
    expect(repairs).toEqual([
      { kind: 'result_dropped', seq: 1, id: 'z' },
      { kind: 'text_mended', seq: 2 },
      { kind: 'result_added', seq: 3, id: 'b' },
    ]);
    expect(messages[0].content).toBe('half \ufffd');
    expect(messages[2].content[1].content).toMatch(/interrupted.*may have run/);
    expect(events).toEqual(before);
  });

  it('gives each provider images and reasoning as it takes them', () => {
    const image = { type: 'image', source: { type: 'base64', media_type: 'image/png', data: 'AAAA' } };
    const url = 'data:image/png;base64,AAAA';
    const signed = { type: 'thinking', thinking: 'hm', signature: 's' };
    const conversation = fold([
      user([{ type: 'image', source: { type: 'url', url } }]),
      { type: 'llm_response', content: [signed, { type: 'reasoning', summary: 'x' }, ...calls('a').content] },
      result('a', [{ type: 'text', text: 'see' }, image]),
      { type: 'llm_response', content: [signed] },
    ]);
    expect(conversation.messages().messages.map((message) => message.content)).toEqual([
      [image],
      [signed, ...calls('a').content],
      [{ type: 'tool_result', tool_use_id: 'a', content: [{ type: 'text', text: 'see' }, image], is_error: false }],
    ]);
    const picture = { role: 'user', content: [{ type: 'image_url', image_url: { url } }] };
    const call = { id: 'a', type: 'function', function: { name: 'run', arguments: '{"id":"a"}' } };
    expect(conversation.messages({ format: 'openai' }).messages).toEqual([
      picture,
      { role: 'assistant', content: null, tool_calls: [call] },
      { role: 'tool', tool_call_id: 'a', content: 'see' },
      picture,
    ]);
  });

  it("is accepted by each SDK's types", () => {
    const options = '--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --target esnext --types node';
    const tsc = spawnSync('npx', ['tsc', ...options.split(' '), 'test/transcript/sdk-types.ts'], { encoding: 'utf8' });
    expect([tsc.stdout, tsc.status]).toEqual(['', 0]);
  });
});

describe('any log', () => {
  const id = fc.constantFrom('a', 'b');
  const event = fc.oneof(
    fc.constantFrom(user('u'), says('s'), run('r'), compaction({ role: 'user', content: 'c' }), calls('a', 'b', 'a')),
    id.map((each) => calls(each)),
    id.map((each) => result(each)),
    id.map(start),
    fc.nat(2).map(checkpoint),
    fc.constantFrom(rewound(-1), rewound(0), rewound(1), retracted(1), retracted(2)),
  );
  const log = fc.array(event, { maxLength: 30, size: 'max' });

  it('gives each call one result, directly after it', () => {
    const options = fc.record({
      last: fc.nat(12),
      unanswered: fc.constantFrom('error', 'drop'),
      uniqueIds: fc.boolean(),
    });
    fc.assert(
      fc.property(log, options, (events, chosen) => expectPaired(fold(events), chosen)),
      { seed: 1, numRuns: 500 },
    );
  });

  it('gives the same from its last compaction, or asks for earlier records', () => {
    const sameFromCompaction = (events) => {
      const at = events.findLastIndex(({ type }) => type === 'compaction');
      const partial = fold(events.slice(Math.max(at, 0)), at >= 0);
      if (!partial.needsEarlier) expect(partial.messages().messages).toEqual(fold(events).messages().messages);
    };
    fc.assert(fc.property(log, sameFromCompaction), { seed: 2, numRuns: 1000 });
    expect(fold([compaction(), rewound(0)], true).needsEarlier).toBe(true);
    expect(fold([compaction(), checkpoint(0), rewound(0), rewound(-1)], true).needsEarlier).toBe(false);
  });
});

describe('recovery', () => {
  const step = (state, key) => ({ type: `baton.step_${state}`, key });
  const killed = [run('turn 1'), calls('a', 'b', 'c'), start('a'), result('a'), start('b')];

  it('names the run and the calls that were cut off, also after a takeover', () => {
    expect(fold(killed).recovery().run).toMatchObject({ seq: 1, context: 'turn 1', interrupted: false });
    expect(fold([...killed, end('interrupted')]).recovery()).toMatchObject({
      run: { context: 'turn 1', interrupted: true },
      calls: [
        { id: 'b', name: 'run', input: { id: 'b' }, seq: 2, started: true },
        { id: 'c', started: false },
      ],
    });
  });

  it('forgets what a later run or a rewind has dealt with', () => {
    expect(fold([...killed, end('interrupted'), run('turn 2'), end('clean')]).recovery().run).toBeNull();
    expect(fold([...killed, end('interrupted'), rewound(-1)]).recovery()).toEqual({ run: null, calls: [], steps: [] });
  });

  it('lists the steps that never ended', () => {
    const events = [...'abc'].map((key) => step('started', key));
    events.push(step('finished', 'a'), step('failed', 'b'), step('started', 'b'));
    expect(fold(events).recovery().steps).toEqual([
      { key: 'c', seq: 3 },
      { key: 'b', seq: 6 },
    ]);
  });
});

async function expectPairedAtEveryCut(path) {
  const records = recordsOf(await load(path));
  const sample =
    records.length > 200 && fc.sample(fc.integer({ min: 1, max: records.length }), { seed: 3, numRuns: 60 });
  const conversation = new Conversation({ partial: false });
  for (const record of records) {
    conversation.add(record);
    if (sample && !sample.includes(record.seq)) continue;
    for (const unanswered of ['error', 'drop']) expectPaired(conversation, { unanswered });
  }
  const { repairs } = conversation.messages({ uniqueIds: false });
  expect(repairs.filter(({ kind }) => /^(call|result)_/.test(kind))).toEqual([]);
}

it.each(['claude-code.jsonl', 'codex.jsonl', 'chat.json', 'flat.jsonl'])('%s is valid cut anywhere', (name) =>
  expectPairedAtEveryCut(join(FIXTURES, name)),
);

describe.skipIf(!hasCorpus)('public transcripts (skipped where ../shared is absent)', () => {
  it.each(Object.keys(corpusFacts))('%s is valid cut anywhere', (name) => expectPairedAtEveryCut(join(CORPUS, name)));

  it.each(['normal.jsonl', 'crashed.jsonl', 'rewound-resumed.jsonl'])(
    '%s gives the expected messages',
    async (name) => {
      const expected = JSON.parse(readFileSync(join(CORPUS, 'flat/expected.json'), 'utf8'))[name].messages;
      const { messages } = fold(await load(join(CORPUS, 'flat', name))).messages({ unanswered: 'drop' });
      expect(messages).toEqual(expected.map(({ role, content }) => ({ role, content })));
    },
  );
});
