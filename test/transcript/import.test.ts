import { readFileSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { textOf } from '../../src/model/events.js';
import { openTranscript, originalFile, originalRecords } from '../../src/transcript/import/index.js';
import {
  CORPUS,
  collect,
  corpusFacts,
  FIXTURES,
  hasCorpus,
  load,
  parseLines,
  scratchFile,
  scratchFolder,
  stream,
  user,
} from './support.js';

const ofType = (events, type) => events.filter((event) => event.type === type);
const callsIn = (events) =>
  ofType(events, 'llm_response').flatMap((event) => event.content.filter((block) => block.type === 'tool_use'));
const tokensIn = (events) =>
  ofType(events, 'llm_response').reduce((sum, { usage }) => sum + (usage ? usage.input + usage.output : 0), 0);
const utf16 = (text) => Buffer.from(`\ufeff${text}`, 'utf16le');
const line = (event) => `${JSON.stringify(event)}\n`;

async function expectRoundTrip(path, events) {
  const parse = path.endsWith('.json') ? JSON.parse : parseLines;
  const log = events.flatMap((event) => [{ type: 'baton.acquired' }, event]).concat(user('appended later'));
  const original = parse(readFileSync(path, 'utf8'));
  expect(JSON.stringify(parse((await collect(originalFile(stream(log)))).join('')))).toBe(JSON.stringify(original));
  expect(await collect(originalRecords(stream(log)))).toEqual(original.history ?? original);
}

describe.each([
  ['claude-code.jsonl', 'claude-code', 'model-a', 2, 42],
  ['codex.jsonl', 'codex', 'model-b', 2, 280],
  ['chat.json', 'chat', 'model-c', 2, 0],
  ['flat.jsonl', 'flat', 'model-d', 1, 10],
])('%s', (name, format, model, callCount, tokens) => {
  const path = join(FIXTURES, name);
  const text = readFileSync(path, 'utf8');

  it('is detected, and counts each call and token once', async () => {
    expect((await openTranscript(path)).format).toBe(format);
    const events = await load(path);
    expect(events[0]).toMatchObject({ type: 'session_start', model });
    expect(textOf(ofType(events, 'user_input')[0].content)).toBe('Fix the café build');
    expect([callsIn(events).length, ofType(events, 'tool_result').length]).toEqual([callCount, callCount]);
    expect(tokensIn(events)).toBe(tokens);
    expect(events.filter((event) => event.type.startsWith('baton.'))).toEqual([]);
  });

  it('gives its records back', async () => expectRoundTrip(path, await load(path)));

  it.each([
    ['a byte order mark', `\ufeff${text}`],
    ['CRLF', text.replaceAll('\n', '\r\n')],
    ['blank lines', `\n \n${text.replaceAll('\n', '\n\n')}`],
    ['no last line break', text.trimEnd()],
    ['UTF-16 LE', utf16(text)],
    ['UTF-16 BE', utf16(text).swap16()],
  ])('reads the same with %s', async (_, content) => {
    expect(await load(scratchFile(content))).toEqual(await load(path));
  });

  it('reports progress up to the whole file', async () => {
    const seen = [];
    await load(path, { onProgress: (...progress) => seen.push(progress) });
    expect(seen.at(-1)).toEqual([statSync(path).size, statSync(path).size]);
  });
});

describe('mapping', () => {
  it('stores long content once', async () => {
    const claude = JSON.stringify(await load(join(FIXTURES, 'claude-code.jsonl')));
    expect(claude.match(/long enough to be stored once/g)).toHaveLength(1);
    expect(JSON.stringify(await load(join(FIXTURES, 'codex.jsonl'))).match(/--keep-going/g)).toHaveLength(1);
  });

  it("takes a fork's own id, and a failed command as an error", async () => {
    const events = await load(join(FIXTURES, 'codex.jsonl'));
    expect(events[0]).toMatchObject({ id: 'child', provider: 'openai', ts: '2026-01-02T10:00:00.000Z' });
    expect(ofType(events, 'tool_result').map((event) => event.isError)).toEqual([true, false]);
  });

  it('reads the lines of a log', async () => {
    const ts = '2026-01-02T10:00:00.000Z';
    const events = [{ type: 'baton.created' }, user('x'.repeat(200))];
    const path = scratchFile(events.map((event, i) => line({ seq: i + 1, ts, ownerVersion: 0, event })).join(''));
    const imported = await load(path);
    expect(imported).toMatchObject([
      { type: 'imported.baton.created', ts },
      { ...events[1], ts },
    ]);
    await expectRoundTrip(path, imported);
  });

  it('reads chat messages as a bare list and one a line', async () => {
    const message = { role: 'user', content: 'hi' };
    for (const text of [JSON.stringify([message]), JSON.stringify({ messages: [message] }), line(message)]) {
      expect((await load(scratchFile(text))).at(-1)).toMatchObject(user('hi'));
    }
  });

  it('takes a role in any case, and refuses one that it would have to guess', async () => {
    const withRole = (role) => load(scratchFile(JSON.stringify([{ role, content: 'hi' }])));
    expect((await withRole(' User')).at(-1)).toMatchObject(user('hi'));
    await expect(withRole('bot')).rejects.toThrow(/message 1: role: expected one of/);
  });

  it('counts tokens that are written as text', async () => {
    const text = readFileSync(join(FIXTURES, 'codex.jsonl'), 'utf8').replace(/(?<=_tokens":)\d+/g, '"$&"');
    expect(tokensIn(await load(scratchFile(text)))).toBe(280);
  });

  it('follows no forged reference out of the record', async () => {
    const imported = {
      format: 'chat',
      record: {},
      moved: [
        [
          ['__proto__', 'polluted'],
          [0, 'type'],
        ],
      ],
    };
    expect(await collect(originalRecords(stream([{ type: 'x', imported }])))).toEqual([{}]);
    expect({}.polluted).toBeUndefined();
  });

  it('says so when a session has no original', async () => {
    await expect(collect(originalFile(stream([user('hi')])))).rejects.toThrow(/was not imported/);
  });
});

describe('damage', () => {
  const good = line(user('é'));

  it('reports a last line torn at any byte, and imports the rest', async () => {
    const bytes = Buffer.from(good + good);
    for (let end = Buffer.byteLength(good) + 1; end < bytes.length - 1; end++) {
      const problems = [];
      expect(await load(scratchFile(bytes.subarray(0, end)), { onProblem: (p) => problems.push(p) })).toHaveLength(1);
      expect(problems).toEqual([{ line: 2, message: expect.stringContaining('cut off') }]);
    }
  });

  it.each([
    ['broken JSON', '{"type":', 'INVALID_INPUT', /not valid JSON/],
    ['a value that is no object', '42', 'INVALID_INPUT', /not a JSON object/],
    ['a missing type', '{"ts":"x"}', 'INVALID_INPUT', /type/],
    ['an invalid event', '{"type":"tool_result"}', 'INVALID_INPUT', /tool_result\.id/],
    ['Latin-1', Buffer.from(good.trim(), 'latin1'), 'INVALID_INPUT', /UTF-8/],
    ['deep nesting', `{"type":"x","a":${'['.repeat(5000)}${']'.repeat(5000)}}`, 'TOO_LARGE', /nested/],
    ['a line over 16 MiB', line(user('x'.repeat(2 ** 24))).trim(), 'TOO_LARGE', /16 MiB/],
  ])('refuses %s by line, or skips it', async (_, bad, code, cause) => {
    for (const [before, at] of [
      [`${good}\n`, 3],
      ['', 1],
    ]) {
      const path = scratchFile(Buffer.concat([before, bad, '\n', good].map((part) => Buffer.from(part))));
      await expect(load(path)).rejects.toMatchObject({ code, path, line: at, message: expect.stringMatching(cause) });
      const problems = [];
      const events = await load(path, { skipBadLines: true, onProblem: (problem) => problems.push(problem.line) });
      expect([events.length, problems]).toEqual([before ? 2 : 1, [at]]);
    }
  });

  it.each([
    ['[\n{"role":"user"},\n\n{"role": secret},\n{}]', 4],
    ['[\n{"role":"user"}\n{"role":"user"}]', 3],
    ['[\n{"role":"user"},\n{"role":', 3],
  ])('names the line of a broken document, without quoting it', async (text, at) => {
    const error = await load(scratchFile(text)).catch((caught) => caught);
    expect(error).toMatchObject({ code: 'INVALID_INPUT', line: at });
    expect(error.message).not.toContain('secret');
  });

  it('refuses what is no transcript', async () => {
    for (const text of ['', '\ufeff \n']) await expect(load(scratchFile(text))).rejects.toThrow(/is empty/);
    for (const text of ['a,b\n1,2\n', '{"name":"x"}', '[]']) {
      await expect(load(scratchFile(text))).rejects.toThrow(/not a transcript/);
    }
    await expect(load(scratchFile((good + good).replaceAll('\n', '\r')))).rejects.toThrow(/CR alone/);
    await expect(load(scratchFolder())).rejects.toThrow(/not a regular file/);
    await expect(load(join(scratchFolder(), 'absent'))).rejects.toMatchObject({ code: 'NOT_FOUND' });
  });

  it('refuses a document over the limit before reading it', async () => {
    const path = scratchFile('[\n');
    truncateSync(path, 2 ** 26 + 1);
    await expect(load(path)).rejects.toMatchObject({ code: 'TOO_LARGE', limit: 2 ** 26 });
  });
});

describe.skipIf(!hasCorpus)('public transcripts (skipped where ../shared is absent)', () => {
  it.each(Object.entries(corpusFacts))('%s matches its facts and comes back whole', async (name, facts) => {
    const path = join(CORPUS, name);
    const events = await load(path);
    expect((await openTranscript(path)).format).toBe(facts.format);
    expect(callsIn(events)).toHaveLength(facts.tool_calls);
    expect(ofType(events, 'tool_result')).toHaveLength(facts.tool_results);
    await expectRoundTrip(path, events);
    if (facts.format === 'chat') return;

    const lastUsage = new Map();
    for (const { type, message, payload } of parseLines(readFileSync(path, 'utf8'))) {
      if (type === 'assistant') lastUsage.set(message.id, message.usage);
      if (payload?.info) lastUsage.set('total', payload.info.total_token_usage);
    }
    const total = [...lastUsage.values()].reduce((sum, usage) => sum + usage.input_tokens + usage.output_tokens, 0);
    // That file is a fork, and opens with a copy of its parent's lines.
    expect(tokensIn(events)).toBe(total - (name === 'codex-03.jsonl' ? 139_028 : 0));
  });
});
