import { describe, expect, it } from 'vitest';
import { Conversation } from '../../src/transcript/messages.js';
import { checkModelMessages, checkUIMessages } from './providers/ai-sdk.js';
import { JPEG, PDF, PNG } from './providers/logs.js';
import { checkOpenAI } from './providers/openai.js';
import { calls, recordsOf, result, says, user } from './support.js';

function read(events, format = 'anthropic', options = {}) {
  const conversation = new Conversation({ partial: false });
  for (const record of recordsOf(events)) conversation.add(record);
  return conversation.messages({ format, ...options });
}

const kinds = (...given) => read(...given).repairs.map(({ kind }) => kind);
const responds = (...content) => ({ type: 'llm_response', content });
const text = (words, more = {}) => ({ type: 'text', text: words, ...more });
const image = { type: 'image', source: { type: 'base64', media_type: 'image/png', data: PNG } };

describe("a tool's result", () => {
  it.each([
    [
      [
        { type: 'directory', name: 'src' },
        { type: 'file', name: 'a.ts' },
      ],
    ],
    [[{ type: 'message', user: 'U1', text: 'hello' }]],
    [[{ type: 'text', text: 'hello', author: 'ann' }]],
    [[text('hello'), { type: 'divider' }]],
    [[{ type: 'image', url: 'https://files.test/a.png', title: 'A cat' }]],
    [[{ type: 'file', url: 'https://files.test/a' }]],
    [[{ type: 'document', id: 7, source: 'wiki' }]],
    [[{ type: 'image', data: 'cats', count: 2 }]],
    [[{ type: 'search_result', source: 'wiki', content: 'low' }]],
    [[]],
  ])('keeps the rows %j as data', (rows) => {
    const events = [calls('a'), result('a', rows)];
    expect(read(events).messages[1].content[0].content).toBe(JSON.stringify(rows));
    expect(read(events, 'openai').messages[1].content).toBe(JSON.stringify(rows));
    expect(read(events, 'ai-sdk').messages[1].content[0].output).toEqual({ type: 'json', value: rows });
    expect(read(events, 'ai-sdk-ui').messages[0].parts[1].output).toEqual(rows);
    expect(kinds(events)).toEqual([]);
  });

  it('keeps an image an image beside data', () => {
    const link = { type: 'resource_link', uri: 'file:///a.png' };
    const events = [calls('a'), result('a', [{ type: 'image', mimeType: 'image/png', data: PNG }, link])];
    expect(read(events).messages[1].content[0].content).toEqual([image, text(JSON.stringify(link))]);
    expect(read(events, 'ai-sdk').messages[1].content[0].output.value[0]).toEqual({
      type: 'image-data',
      mediaType: 'image/png',
      data: PNG,
    });
  });

  it.each(['anthropic', 'openai', 'ai-sdk', 'ai-sdk-ui'])(
    'says so in %s when it is an error without words',
    (format) => {
      const { messages, repairs } = read([calls('a'), { ...result('a', ''), isError: true }], format);
      expect(JSON.stringify(messages)).toContain('The tool failed');
      expect(repairs).toEqual([{ kind: 'block_changed', seq: 1, id: 'a' }]);
    },
  );
});

describe('calls', () => {
  it('renames only the ids that the format refuses, and keeps them apart', () => {
    const ids = ['functions.ls:0', 'functions:ls.0', 'x'.repeat(41)];
    const events = [calls(...ids), ...ids.map((id) => result(id))];
    const renamed = (format) => read(events, format).repairs.map(({ kind, id }) => `${kind} ${ids.indexOf(id)}`);
    expect(['anthropic', 'openai', 'ai-sdk'].map(renamed)).toEqual([
      ['call_renamed 0', 'call_renamed 1'],
      ['call_renamed 2'],
      [],
    ]);
    const [made, answered] = read(events, 'anthropic', { uniqueIds: false }).messages;
    expect(new Set(made.content.map(({ id }) => id)).size).toBe(3);
    expect(answered.content.map((block) => [block.tool_use_id, block.content])).toEqual(
      made.content.map(({ id, input }) => [id, `result of ${input.id}`]),
    );
  });

  it('renames a repeated id where the format refuses it, unless told otherwise', () => {
    const events = [calls('a'), result('a'), calls('a'), result('a')];
    expect(kinds(events)).toEqual(['call_renamed']);
    expect(kinds(events, 'anthropic', { uniqueIds: false })).toEqual([]);
    expect(kinds(events, 'openai')).toEqual([]);
    expect(kinds(events, 'openai', { uniqueIds: true })).toEqual(['call_renamed']);
  });

  it('keeps the fields that Anthropic needs back', () => {
    const caller = { type: 'code_execution_20250825', tool_id: 'srvtoolu_1' };
    const content = [
      { type: 'server_tool_use', id: 'srvtoolu_1', name: 'code_execution', input: {} },
      { type: 'tool_use', id: 'a', name: 'screenshot', input: {}, toolset_name: 'computer', caller },
    ];
    const answer = {
      type: 'tool_result',
      tool_use_id: 'a',
      toolset_name: 'computer',
      content: 'x',
      is_error: false,
      cache_control: { type: 'ephemeral' },
    };
    const events = [responds(...content), { type: 'tool_use', id: 'a', name: 'screenshot' }, user([answer])];
    expect(read(events)).toEqual({
      messages: [
        { role: 'assistant', content },
        { role: 'user', content: [answer] },
      ],
      repairs: [],
    });
    // Once the conversation has gone on without its result, the server's call cannot be sent.
    expect(kinds([...events, user('Never mind.')])).toEqual(['block_dropped', 'block_changed']);
  });

  it('gives OpenAI at most 128 in a message', () => {
    const ids = Array.from({ length: 130 }, (_, index) => `c${index}`);
    const { messages, repairs } = read([calls(...ids), ...ids.map((id) => result(id))], 'openai');
    expect([checkOpenAI(messages), messages.length, repairs]).toEqual([[], 132, [{ kind: 'message_changed', seq: 1 }]]);
  });
});

describe('files', () => {
  const pdfUrl = `data:application/pdf;base64,${PDF}`;
  const pngUrl = `data:image/png;base64,${PNG}`;

  it.each([
    [
      'Anthropic',
      image,
      { type: 'document', source: { type: 'base64', media_type: 'application/pdf', data: PDF }, title: 'a.pdf' },
    ],
    [
      'OpenAI chat',
      { type: 'image_url', image_url: { url: pngUrl } },
      { type: 'file', file: { filename: 'a.pdf', file_data: pdfUrl } },
    ],
    [
      'OpenAI responses',
      { type: 'input_image', image_url: pngUrl },
      { type: 'input_file', filename: 'a.pdf', file_data: pdfUrl },
    ],
    [
      'LangChain',
      { type: 'image', mimeType: 'image/png', data: PNG },
      { type: 'file', source_type: 'base64', mime_type: 'application/pdf', data: PDF, filename: 'a.pdf' },
    ],
    [
      'the AI SDK',
      { type: 'image', image: PNG },
      { type: 'file', mediaType: 'application/pdf', url: pdfUrl, filename: 'a.pdf' },
    ],
  ])('of %s reach every format whole', (_, ...blocks) => {
    const expected = {
      anthropic: [
        image,
        { type: 'document', source: { type: 'base64', media_type: 'application/pdf', data: PDF }, title: 'a.pdf' },
      ],
      openai: [
        { type: 'image_url', image_url: { url: pngUrl } },
        { type: 'file', file: { filename: 'a.pdf', file_data: pdfUrl } },
      ],
      'ai-sdk': [
        { type: 'file', mediaType: 'image/png', data: PNG },
        { type: 'file', mediaType: 'application/pdf', data: PDF, filename: 'a.pdf' },
      ],
      'ai-sdk-ui': [
        { type: 'file', mediaType: 'image/png', url: pngUrl },
        { type: 'file', mediaType: 'application/pdf', url: pdfUrl, filename: 'a.pdf' },
      ],
    };
    for (const [format, parts] of Object.entries(expected)) {
      const { messages, repairs } = read([user(blocks)], format);
      expect([messages[0].content ?? messages[0].parts, repairs]).toEqual([parts, []]);
    }
  });

  it('get the media type of their bytes', () => {
    const { messages, repairs } = read([user([{ ...image, source: { ...image.source, data: JPEG } }])]);
    expect([messages[0].content[0].source.media_type, repairs]).toEqual([
      'image/jpeg',
      [{ kind: 'block_changed', seq: 1 }],
    ]);
  });

  it('leave a note when they were all that a message had', () => {
    expect(read([user([{ type: 'input_audio', input_audio: { data: 'AAAA', format: 'wav' } }])])).toEqual({
      messages: [{ role: 'user', content: [text('[A file of the type audio/wav was left out.]')] }],
      repairs: [{ kind: 'block_dropped', seq: 1 }],
    });
  });
});

it.each([
  ['a foreign field', [responds(text('a cat', { index: 0 }))], ['block_changed']],
  ['a foreign block', [responds(text('a'), { type: 'web_search_call' })], ['block_dropped']],
  ['blank text', [user(' ')], ['block_dropped']],
  ['unsigned reasoning', [responds({ type: 'reasoning', summary: 'hm' }, text('a'))], ['block_dropped']],
  ['white space at the very end', [says('a ')], ['block_changed']],
  ['no white space before the end', [says('a '), user('b ')], []],
  ['a fifth cache mark', Array(5).fill(user([text('a', { cache_control: { type: 'ephemeral' } })])), ['block_changed']],
  ['a system message', [{ type: 'compaction', messages: [{ role: 'system', content: 's' }] }], ['message_changed']],
  ["a tool's name", [{ type: 'tool_use', id: 'a', name: 'files.read' }, result('a')], ['block_changed']],
  [
    'input that is no object',
    [{ type: 'tool_use', id: 'a', name: 'run', input: 'ls' }, result('a')],
    ['block_changed'],
  ],
])('lists as repairs %s', (_, events, expected) => {
  expect(kinds(events)).toEqual(expected);
});

describe("the AI SDK's model messages", () => {
  const signed = { google: { thoughtSignature: 's' } };
  const search = { toolCallId: 'p', toolName: 'search' };
  const messages = [
    { role: 'user', content: 'Tide?' },
    {
      role: 'assistant',
      content: [
        { type: 'reasoning', text: 'hm', providerOptions: { anthropic: { signature: 's' } } },
        { type: 'tool-call', ...search, input: {}, providerExecuted: true },
        { type: 'tool-result', ...search, output: { type: 'json', value: [text('found')] } },
        ...[...'abc'].map((id) => ({
          type: 'tool-call',
          toolCallId: id,
          toolName: 'run',
          input: {},
          providerOptions: signed,
        })),
      ],
    },
    {
      role: 'tool',
      content: [
        { type: 'json', value: { metres: 1 } },
        { type: 'error-text', value: 'Down.' },
        { type: 'execution-denied', reason: 'No.' },
      ].map((output, index) => ({ type: 'tool-result', toolCallId: 'abc'[index], toolName: 'run', output })),
    },
    { role: 'assistant', content: 'Low.' },
  ];

  it('come back as they went in', async () => {
    expect(read([{ type: 'compaction', messages }], 'ai-sdk')).toEqual({ messages, repairs: [] });
    expect(await checkModelMessages(messages)).toEqual([]);
  });

  it("share signed reasoning with Anthropic's", () => {
    const thinking = { type: 'thinking', thinking: 'hm', signature: 's' };
    expect(read([{ type: 'compaction', messages }]).messages[1].content[0]).toEqual(thinking);
    expect(read([responds(thinking, text('a'))], 'ai-sdk').messages[0].content[0]).toEqual(messages[1].content[0]);
  });

  it("read a step's content, which has its results in it", () => {
    const call = { toolCallId: 'a', toolName: 'run', input: {} };
    const output = { type: 'text', value: "the tool's own" };
    const events = [responds({ type: 'tool-call', ...call }, { type: 'tool-result', ...call, output })];
    expect(read(events, 'ai-sdk').messages[1].content[0].output).toEqual({ type: 'json', value: output });
  });
});

describe("the AI SDK's UI messages", () => {
  const sent = (event) => ({ ...event, from: { host: 'web' } });
  const started = (turn) => ({ type: 'baton.turn_started', turn });
  const ended = (turn) => ({ type: 'baton.turn_ended', turn, status: 'completed', ack: turn });
  const outline = (events, options) =>
    read(events, 'ai-sdk-ui', options).messages.map(
      ({ id, parts }) => `${id}: ${parts.map((part) => part.text ?? part.type)}`,
    );

  it('are one for each input and one for each turn', () => {
    const events = [
      ...[sent(user('Tide?')), started(1), calls('a'), result('a'), says('Low.'), ended(1)],
      ...[sent({ type: 'reminder' }), started(7), says('Now high.'), ended(7)],
      sent({ ...user('Thanks.'), messageId: 'mine' }),
    ];
    const all = [
      'input-1: Tide?',
      'reply-1: step-start,tool-run,step-start,Low.',
      'reply-7: step-start,Now high.',
      'mine: Thanks.',
    ];
    expect(outline(events)).toEqual(all);
    expect(outline(events, { last: 3 })).toEqual(all.slice(1));
  });

  it("keep a message's metadata and a call's labels, which no model is given", () => {
    const labels = { title: 'Run', toolMetadata: { from: 'mcp' } };
    const events = [
      { ...user('Go.'), messageId: 'mine', metadata: { tab: 2 } },
      { ...responds({ ...calls('a').content[0], dynamic: true, ...labels }), metadata: { cost: 1 } },
      result('a'),
    ];
    const [asked, reply] = read(events, 'ai-sdk-ui').messages;
    expect([asked.metadata, reply.metadata]).toEqual([{ tab: 2 }, undefined]);
    expect(reply.parts[1]).toMatchObject({ type: 'dynamic-tool', toolName: 'run', ...labels });
    expect([kinds(events), kinds(events, 'ai-sdk')]).toEqual([[], []]);
  });

  const asked = { type: 'baton.asked', id: 'q', call: 'a', choices: ['approve', 'deny'] };
  const answered = (answer) => ({ type: 'baton.answered', question: 'q', answer });
  const running = { type: 'tool_use', id: 'a', name: 'run' };
  const denial = { ...result('a', 'No.'), isError: true, denied: true };
  const approval = { id: 'q', approved: true };

  it.each([
    [[], { state: 'input-available' }],
    [[{ ...asked, choices: undefined }], { state: 'input-available' }],
    [[asked], { state: 'approval-requested', approval: { id: 'q' } }],
    [[asked, answered('approve'), running], { state: 'approval-responded', approval }],
    [
      [asked, answered({ choice: 'deny', reason: 'No.' })],
      { state: 'approval-responded', approval: { id: 'q', approved: false } },
    ],
    [[asked, answered('approve'), running, result('a', 1)], { state: 'output-available', output: 1, approval }],
    [
      [asked, answered('deny'), running, denial],
      { state: 'output-denied', approval: { id: 'q', approved: false, reason: 'No.' } },
    ],
    [[denial], { state: 'output-denied', approval: { id: 'approval-a', approved: false, reason: 'No.' } }],
    [[running, { ...result('a', 'Down.'), isError: true }], { state: 'output-error', errorText: 'Down.' }],
    [[asked, ended(1)], { state: 'output-error', errorText: expect.stringContaining('was not run') }],
    [[running, ended(1)], { state: 'output-error', errorText: expect.stringContaining('may have run') }],
  ])('show the state of a call, case %#', async (events, state) => {
    const { messages } = read([sent(user('Go.')), started(1), calls('a'), ...events], 'ai-sdk-ui');
    expect(messages[1].parts[1]).toEqual({ type: 'tool-run', toolCallId: 'a', input: { id: 'a' }, ...state });
    expect(await checkUIMessages(messages)).toEqual([]);
  });
});
