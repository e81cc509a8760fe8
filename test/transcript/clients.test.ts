import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { convertToModelMessages } from 'ai';
import { describe, expect, it, vi } from 'vitest';
import { titleOfInput } from '../../src/model/title.js';
import { openTranscript, originalFile } from '../../src/transcript/import/index.js';
import { CORPUS, collect, FIXTURES, fold, linesFile, load, parseLines, scratchFile, stream, user } from './support.js';

const short = (block) =>
  block.text ?? (block.name ? `>${block.name}` : `<${block.is_error ? '!' : ''}${block.content ?? block.type}`);
/** Each message in short: its texts, `>call` and `<result`. */
const outline = (events) =>
  fold(events)
    .messages()
    .messages.map(({ content }) => (typeof content === 'string' ? content : content.map(short).join(' ')));
const documentFile = (value) => scratchFile(JSON.stringify(value, null, 1));
const tokensIn = (events) => events.reduce((sum, { usage }) => sum + (usage ? usage.input + usage.output : 0), 0);
const titleIn = (events) => events.flatMap((event) => (event.type === 'user_input' && titleOfInput(event)) || [])[0];
const fixture = (name) => parseLines(readFileSync(join(FIXTURES, '../clients', name), 'utf8'));

async function expectRoundTrip(path, events) {
  const parse = path.endsWith('.json') ? JSON.parse : parseLines;
  expect(parse((await collect(originalFile(stream(events)))).join(''))).toEqual(parse(readFileSync(path, 'utf8')));
}

const PROMPT = 'Fix the café build';
const FAILED_BUILD = [PROMPT, 'Looking. >shell', '<!no rule', 'Done.'];
const UNSAVED = '<Cursor did not save the result of this call.';

it.each([
  ['gemini-cli.json', 'gemini-cli', FAILED_BUILD, 115],
  ['gemini-cli.jsonl', 'gemini-cli', FAILED_BUILD, 115],
  ['ai-sdk.json', 'ai-sdk', FAILED_BUILD, 0],
  ['codex-old.jsonl', 'codex', FAILED_BUILD.with(1, '>shell'), 0],
  [
    'cursor.jsonl',
    'cursor',
    [expect.stringContaining(PROMPT), 'Looking. >Shell >Read', `${UNSAVED} ${UNSAVED}`, 'Done.'],
    0,
  ],
])('%s is read, counted once and given back', async (name, format, messages, tokens) => {
  const path = join(FIXTURES, '../clients', name);
  const events = await load(path);
  expect((await openTranscript(path)).format).toBe(format);
  expect([outline(events), titleIn(events), tokensIn(events)]).toEqual([messages, PROMPT, tokens]);
  expect(
    fold(events)
      .messages()
      .repairs.filter(({ kind }) => kind !== 'block_dropped'),
  ).toEqual([]);
  // What exports and search show is the events alone.
  expect(outline(events.map(({ imported: _, ...event }) => event))).toEqual(messages);
  await expectRoundTrip(path, events);
  const text = readFileSync(path, 'utf8');
  expect(await load(scratchFile(`\ufeff\n${text.replaceAll('\n', '\r\n\r\n')}`))).toEqual(events);
});

const FILES = join(CORPUS, '../faults/files');
it.skipIf(!existsSync(FILES)).each([
  ['cursor-session.jsonl', 'cursor', /^Generate a file/, 20],
  ['gemini-cli-session.json', 'gemini-cli', /^Build a simple Pomodoro/, 28],
])('the public file %s is read (skipped where ../shared is absent)', async (name, format, title, count) => {
  const path = join(FILES, name);
  const events = await load(path);
  expect((await openTranscript(path)).format).toBe(format);
  expect(titleIn(events)).toMatch(title);
  expect(outline(events)).toHaveLength(count);
  await expectRoundTrip(path, events);
});

describe('Codex', () => {
  const at = (seconds) => new Date(1.78e12 + seconds * 1000).toISOString();
  const line = (type, payload, seconds = 0) => ({ timestamp: at(seconds), type, payload });
  const item = (role, text) => ({ type: 'message', role, content: [{ type: 'input_text', text }] });
  const says = (role, text) => line('response_item', item(role, text));
  const turn = (name) => [says('user', name), says('assistant', `re ${name}`)];
  const back = (turns) => line('event_msg', { type: 'thread_rolled_back', num_turns: turns });
  const rollout = (...lines) => load(linesFile([line('session_meta', { id: 'own' }), ...lines.flat()]));
  const aborted = says('user', '<turn_aborted>\nThe user interrupted.\n</turn_aborted>');
  const preamble = item('user', '<environment_context>sh</environment_context>');
  const compacted = line('compacted', { replacement_history: [preamble, item('user', 'a'), item('user', 'b')] });
  const fromAgent = line('response_item', { ...item(undefined, 'check it'), type: 'agent_message' });

  it.each([
    ['twice', [turn('a'), turn('b'), turn('c'), back(1), back(1), turn('d')], ['a', 're a', 'd', 're d']],
    ['no turn', [turn('a'), back(0)], ['a', 're a']],
    ['more turns than there are', [turn('a'), back(5), turn('b')], ['b', 're b']],
    ['a turn that was aborted', [turn('a'), turn('b'), aborted, back(1)], ['a', 're a']],
    ['the notice before a turn', [turn('a'), aborted, turn('b'), back(1)], ['a', 're a']],
    ['into what a compaction kept', [turn('a'), turn('b'), compacted, turn('c'), back(2)], ['a']],
    ['a turn that another agent began', [turn('a'), fromAgent, says('assistant', 'ok'), back(1)], ['a', 're a']],
  ])('rolls back %s', async (_, lines, expected) => expect(outline(await rollout(...lines))).toEqual(expected));

  const used = (total, last, seconds?) => {
    const [total_token_usage, last_token_usage] = [total, last].map((input_tokens) => ({ input_tokens }));
    return line('event_msg', { type: 'token_count', info: { total_token_usage, last_token_usage } }, seconds);
  };
  const id = (time) => `019e03b2-${time}-7000-8000-000000000000`;
  const begins = (time) => line('event_msg', { type: 'task_started', turn_id: id(time) });
  const fork = line('session_meta', { id: id(2000), forked_from_id: id(1000) });
  const parent = line('session_meta', { id: id(1000) });

  it.each([
    ["a total that opens at its parent's", [fork, used(5100, 100), used(5100, 100), used(5130, 30)]],
    ['copied turns', [fork, parent, begins(1001), used(900, 900, 9), begins(2001), used(900, 900), used(1030, 130)]],
    ['copied lines', [fork, parent, used(400, 400), used(900, 500), used(900, 500, 2), used(1030, 130, 5)]],
    ['a total that starts again', [parent, used(100, 100), used(30, 30)]],
  ])('charges its own tokens alone, with %s', async (_, lines) => {
    expect(tokensIn(await load(linesFile(lines)))).toBe(130);
  });

  it('refuses a role that it would have to guess', async () => {
    await expect(rollout(says('human', 'a'))).rejects.toThrow(/line 2: role: expected/);
  });

  it('reads the first rollouts, which were one document', async () => {
    const path = documentFile({
      session: { id: 'r', timestamp: at(0) },
      items: [item('user', 'a'), item('assistant', 'b')],
    });
    expect([(await openTranscript(path)).format, outline(await load(path))]).toEqual(['codex', ['a', 'b']]);
  });
});

describe('Gemini CLI', () => {
  const prompt = (id, content = id) => ({ id, type: 'user', content });
  const masked = { id: 'm2', toolCalls: [{ id: 'c1', result: 'masked' }] };

  it.each([
    ['a rewind', [prompt('x'), prompt('y'), { $rewindTo: 'x' }, prompt('z')], [...FAILED_BUILD, 'z']],
    ['a rewind to an unknown message', [{ $rewindTo: 'none' }, prompt('z')], ['z']],
    ['a message that is written again', [prompt('m1', 'edited')], FAILED_BUILD.with(0, 'edited')],
    ['a new list', [{ $set: { messages: [prompt('summary '.repeat(20))] } }], ['summary '.repeat(20)]],
    ['a changed result', [{ $patch: { updates: [masked] } }], [PROMPT, 'Looking. >shell', expect.any(String), 'Done.']],
    ['a removal', [{ $patch: { removeIds: ['m2', 'm3'] } }], [PROMPT, 'Done.']],
    [
      'a new order',
      [prompt('x'), { $patch: { id: 'x', content: 'y', orderIds: ['x', 'm1', 'm2', 'm3', 'm5'] } }],
      ['y', ...FAILED_BUILD],
    ],
  ])('follows %s', async (name, records, expected) => {
    const events = await load(linesFile([...fixture('gemini-cli.jsonl'), ...records]));
    expect(outline([...events, user('later')])).toEqual([...expected, 'later']);
    expect(JSON.stringify(fold(events).messages()).includes('masked')).toBe(name === 'a changed result');
  });

  it('reads a chat that `/chat save` wrote', async () => {
    const history = [
      { role: 'user', parts: [{ text: 'This is the Gemini CLI. We are setting up the context for our chat.' }] },
      { role: 'model', parts: [{ text: 'Got it. Thanks for the context!' }] },
      { role: 'user', parts: [{ text: PROMPT }] },
      { role: 'model', parts: [{ text: 'Looking.' }, { functionCall: { name: 'shell', args: {} } }] },
      { role: 'user', parts: [{ functionResponse: { name: 'shell', response: { error: 'no rule' } } }] },
      { role: 'model', parts: [{ text: 'Done.' }] },
    ];
    for (const saved of [history, { history }]) expect(outline(await load(documentFile(saved)))).toEqual(FAILED_BUILD);
  });
});

describe('the AI SDK', () => {
  const tool = (toolCallId, state, fields) => ({ type: 'tool-tide', toolCallId, state, input: { at: 1 }, ...fields });
  const image = { type: 'file', mediaType: 'image/png', url: 'https://example.com/tide.png' };
  const saved = [
    { id: 's', role: 'system', parts: [{ type: 'text', text: 'Be brief.' }] },
    { id: 'u', role: 'user', parts: [{ type: 'text', text: 'Tide?' }, image] },
    {
      id: 'a',
      role: 'assistant',
      parts: [
        { type: 'step-start' },
        { type: 'reasoning', text: 'Look it up.', providerMetadata: { anthropic: { signature: 'signed' } } },
        tool('c1', 'output-available', { output: [{ type: 'low', metres: 1 }] }),
        tool('c2', 'output-error', { errorText: 'no gauge' }),
        { type: 'source-url', sourceId: '1', url: 'https://example.com' },
        { type: 'step-start' },
        tool('c3', 'output-available', { type: 'dynamic-tool', toolName: 'moon', output: 'full' }),
        { type: 'step-start' },
        { type: 'text', text: 'Low.' },
      ],
    },
  ];

  it('gives the same for UIMessages as for the ModelMessages that the SDK makes of them, in a list or in lines', async () => {
    const { messages } = fold(await load(documentFile(saved))).messages();
    expect(messages.map(({ content }) => content.map(({ type }) => type).join(' '))).toEqual([
      'text image',
      'thinking tool_use tool_use',
      'tool_result tool_result',
      'tool_use',
      'tool_result',
      'text',
    ]);
    const converted = await convertToModelMessages(saved);
    for (const path of [
      documentFile(converted),
      linesFile(converted),
      linesFile(saved),
      documentFile({ messages: saved }),
    ]) {
      expect((await openTranscript(path)).format).toBe('ai-sdk');
      expect(fold(await load(path)).messages().messages).toEqual(messages);
    }
  });

  it('reads a denied call as denied, and one that has no outcome as unanswered', async () => {
    const parts = [
      tool('c1', 'output-denied', { approval: { id: 'p1', approved: false, reason: 'Not now.' } }),
      tool('c2', 'approval-requested', { approval: { id: 'p2' } }),
      tool('c3', 'input-streaming', {}),
    ];
    const events = await load(documentFile([saved[1], { role: 'assistant', parts }]));
    expect(events.at(-1)).toMatchObject({ type: 'tool_result', id: 'c1', content: 'Not now.', denied: true });
    expect(
      fold(events)
        .recovery()
        .calls.map(({ id }) => id),
    ).toEqual(['c2']);
  });

  it('reads version 4, and a first call that comes late in the file', async () => {
    const call = { toolCallId: 'c1', toolName: 'tide', args: {}, state: 'result', result: 'low' };
    const plain = Array.from({ length: 120 }, () => ({ role: 'user', content: 'Tide?' }));
    for (const last of [
      [{ role: 'assistant', content: 'Low.', toolInvocations: [call] }],
      [
        {
          role: 'assistant',
          content: 'Low.',
          parts: [
            { type: 'tool-invocation', toolInvocation: call },
            { type: 'text', text: 'Low.' },
          ],
        },
      ],
      [
        { role: 'assistant', content: [{ type: 'tool-call', toolCallId: 'c1', toolName: 'tide', args: {} }] },
        { role: 'tool', content: [{ type: 'tool-result', toolCallId: 'c1', toolName: 'tide', result: 'low' }] },
        { role: 'assistant', content: 'Low.' },
      ],
    ]) {
      expect(outline(await load(linesFile([...plain, ...last]))).slice(-3)).toEqual(['>tide', '<low', 'Low.']);
    }
  });

  it("is not taken for OpenAI's messages that have reasoning", async () => {
    const path = documentFile([
      { role: 'assistant', content: [{ type: 'reasoning', text: 'Hm.' }] },
      { role: 'assistant', content: null, tool_calls: [{ id: 'c1', function: { name: 'tide', arguments: '{}' } }] },
    ]);
    expect((await openTranscript(path)).format).toBe('chat');
    expect(fold(await load(path)).recovery().calls).toHaveLength(1);
  });
});

describe('a file of another shape', () => {
  const linked = { uuid: 'u1', parentUuid: null, sessionId: 's' };

  it.each([
    ['words under another name', [{ role: 'user', text: 'hi' }], /content: expected a string or a list/],
    [
      'blocks without a type',
      [{ role: 'assistant', content: [{ toolUse: { name: 'run' } }] }],
      /content\[0\]: expected a type/,
    ],
    ['content that is an object', [{ role: 'user', content: { format: 2, parts: [] } }], /content: expected a type/],
    ['parts without text', [{ role: 'user', parts: [{ type: 'text', content: 'hi' }] }], /parts\[0\]\.text: expected/],
    ['unknown parts', [{ role: 'assistant', parts: [{ type: 'tool_call', id: 'c' }] }], /parts\[0\]\.type: expected/],
    ['no role', [{ from: 'human', value: 'hi' }], /no role|nor a role/],
  ])('is refused for %s, also when bad lines may be skipped', async (_, records, lack) => {
    for (const path of [linesFile(records), documentFile(records)]) {
      for (const skipBadLines of [false, true]) {
        const refusal = { code: 'INVALID_INPUT', path, message: expect.stringMatching(lack) };
        await expect(load(path, { skipBadLines })).rejects.toMatchObject(refusal);
      }
    }
  });

  it.each([
    ['messages in an envelope', [{ type: 'message', id: 'a', message: { role: 'user', content: 'hi' } }]],
    ['linked rows with parts', [{ ...linked, type: 'user', message: { role: 'user', parts: [{ text: 'hi' }] } }]],
    ['a log of prompts', [{ sessionId: 's', messageId: 0, type: 'user', message: 'hi' }]],
    ['items without a header', [{ type: 'message', role: 'user', content: [{ type: 'input_text', text: 'hi' }] }]],
    ['events with a time', [{ type: 'user.message', ts: '2026-01-02', data: { content: 'hi' } }, { type: 'error' }]],
  ])('of %s is imported as raw events, with a warning', async (_, records) => {
    const path = linesFile(records);
    const problems = [];
    expect(await load(path, { onProblem: (problem) => problems.push(problem) })).toMatchObject(records);
    expect((await openTranscript(path)).format).toBe('flat');
    expect(problems).toEqual([{ line: 1, warning: true, message: expect.stringContaining(records[0].type) }]);
  });

  it.each([
    ['../transcripts/claude-code.jsonl', { type: 'human', message: { role: 'user', content: 'hi' } }],
    ['codex-old.jsonl', { type: 'prompt', role: 'user', content: 'hi' }],
    ['gemini-cli.jsonl', { id: 'x', type: 'human', content: 'hi' }],
  ])('is refused for a message of an unknown type, in %s', async (name, record) => {
    await expect(load(linesFile([...fixture(name), record]))).rejects.toThrow(/type: expected/);
  });

  it('warns the process if nobody listens, and not of a flat file with messages', async () => {
    const emitWarning = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    await load(linesFile([{ type: 'note' }, user('hi')]));
    await load(linesFile([{ type: 'note' }]));
    expect(emitWarning.mock.calls).toEqual([[expect.stringContaining('raw events'), 'BatonWarning']]);
    emitWarning.mockRestore();
  });
});

describe('a title', () => {
  const command = (name, args = '') => `<command-name>${name}</command-name>\n<command-args>${args}</command-args>`;
  const ofClient = (content) => titleOfInput({ content, by: 'claude-agent-sdk' });

  it.each([
    ['<system-reminder>Plan mode.</system-reminder> Fix it', 'Fix it'],
    [['<ide_opened_file>a.ts</ide_opened_file>', 'Fix it'], 'Fix it'],
    [['<image name=[Image #1]>', '</image>', 'Fix it'], 'Fix it'],
    ['<a_new_tag kind="x">\n1\n</a_new_tag>\n<skill>2</skill>\n\nFix it', 'Fix it'],
    ['# Context from my IDE setup:\n\n## Open tabs:\n- a.ts\n\n## My request for Codex:\nFix it\n', 'Fix it'],
    [`<command-message>review</command-message>\n${command('/review', '42')}`, '/review 42'],
    ['<bash-input>ls</bash-input>', '! ls'],
    [command('/model', 'large'), ''],
    [command('/cost'), ''],
    ['<local-command-stdout></local-command-stdout>', ''],
    ['[Request interrupted by user]', ''],
    ['<div>Go</div>\nis too wide', '<div>Go</div>\nis too wide'],
    ['<my-button>Go</my-button> is too wide', '<my-button>Go</my-button> is too wide'],
    ['<my-button> is never closed', '<my-button> is never closed'],
  ])('of %j is %j', (content, title) => {
    expect(ofClient(Array.isArray(content) ? content.map((text) => ({ type: 'text', text })) : content)).toBe(title);
  });

  it("is an application's own markup if there is nothing else, and never a sub-agent's task", () => {
    expect(titleOfInput(user('<support_case>7</support_case>'))).toBe('<support_case>7</support_case>');
    expect(titleOfInput({ ...user('Search it'), sidechain: true })).toBe('');
  });
});
