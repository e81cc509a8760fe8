import { expect, it } from 'vitest';
import { createRedactor } from '../../src/transcript/redact.js';

const redact = createRedactor();
const fill = (length, set = 'aB3') => set.repeat(length).slice(0, length);
const pem = (edge) => `-----${edge} RSA PRIVATE KEY-----`;
const KEY = `sk-ant-${fill(40)}`;

it.each([
  ['anthropic', KEY],
  ['openai', `sk-proj-${fill(48)}`],
  ['github', `ghp_${fill(36)}`],
  ['github', `github_pat_${fill(60)}`],
  ['gitlab', `glpat-${fill(20)}`],
  ['npm', `npm_${fill(36)}`],
  ['aws', `AKIA${fill(16, 'A7')}`],
  ['google', `AIza${fill(35)}`],
  ['slack', `xoxb-123-${fill(24)}`],
  ['stripe', `sk_live_${fill(24)}`],
  ['twilio', `SK${fill(32, 'a1')}`],
  ['telegram', `123456789:AA${fill(33)}`],
  ['huggingface', `hf_${fill(34)}`],
  ['jwt', `eyJ${fill(20)}.eyJ${fill(30)}.${fill(43)}`],
  ['private_key', `${pem('BEGIN')}\nProc-Type: 4,ENCRYPTED\n${fill(64)}\n${pem('END')}`],
])('replaces a secret of kind %s wherever it stands', (kind, secret) => {
  for (const before of ['', 'use ', 'line\\n', 'key%3D', '\x1b[0m', 'MY_TOKEN=', `${'x'.repeat(65_530)} `]) {
    expect(redact(`${before}${secret} now`)).toBe(`${before}[REDACTED:${kind}] now`);
  }
});

it.each([
  [`Authorization: Bearer ${fill(30)}`, 'Authorization: Bearer [REDACTED:bearer]'],
  ['rediss://:p@ss@cache:6380/0', 'rediss://:[REDACTED:password]@cache:6380/0'],
  ['postgres+x://me:hunter2@db', 'postgres+x://me:[REDACTED:password]@db'],
  [`https://ghp_${fill(36)}@host/x`, 'https://[REDACTED:github]@host/x'],
  [`aws_secret_access_key = ${fill(40)}`, 'aws_secret_access_key = [REDACTED:aws]'],
  ['A_KEY=1 B_PWD=2\nC=3', 'A_KEY=[REDACTED:env] B_PWD=[REDACTED:env]\nC=3'],
  ['export DB_PASSWORD="two \\" words" next', 'export DB_PASSWORD="[REDACTED:env]" next'],
  ["SECRET: 'two words'", "SECRET: '[REDACTED:env]'"],
  ['{"API_TOKEN": "abc", "n": 1}', '{"API_TOKEN": "[REDACTED:env]", "n": 1}'],
  ['"{\\"API_TOKEN\\":\\"abc\\"}"', '"{\\"API_TOKEN\\":\\"[REDACTED:env]\\"}"'],
  [`${pem('BEGIN')}\n${fill(64)}`, '[REDACTED:private_key]'],
])('keeps the rest of %j, and changes nothing a second time', (text, expected) => {
  expect([redact(text), redact(expected)]).toEqual([expected, expected]);
});

it.each([
  'a task-with-a-long-hyphenated-name-in-it',
  'Use bearer authentication.',
  'http://localhost:8080/a@b and http://host:80?to=a@b',
  'if (API_KEY === other) KEYBOARD=us',
  'API_KEY=\nNEXT=1',
])('leaves %j alone', (text) => expect(redact(text)).toBe(text));

it('reaches every nested string, and copies only what changes', () => {
  const events = [
    { type: 'tool_use', input: { list: [KEY], env: { API_KEY: 'plain' }, signature: KEY, data: KEY } },
    { type: 'checkpoint', promptPreview: KEY },
    { type: 'file_snapshot', files: [{ before: KEY, after: KEY }] },
    { type: 'user_input', content: [{ type: 'text', text: 'clean' }] },
  ];
  const before = structuredClone(events);
  const redacted = redact(events);
  expect(JSON.stringify(redacted)).not.toMatch(/sk-ant|plain/);
  expect(redacted[3]).toBe(events[3]);
  expect(events).toEqual(before);
});

it('spares signatures, encrypted reasoning and images', () => {
  const data = `abc+AIza${fill(35)}/AKIA${fill(16, 'A7')}==`;
  const blocks = [
    { type: 'thinking', thinking: 'hm', signature: data },
    { type: 'redacted_thinking', data },
    { type: 'reasoning', encrypted_content: data },
    { type: 'image', source: { type: 'base64', media_type: 'image/png', data } },
    { type: 'image_url', image_url: { url: `data:image/png;base64,${data}` } },
  ];
  expect(redact(blocks)).toBe(blocks);
  expect(redact(data)).not.toBe(data);
});

it("takes users' patterns", () => {
  const custom = createRedactor({ patterns: [{ kind: '$&id', pattern: /user\w*/iy }] });
  expect(custom({ type: 'user_input', content: 'a USER1, user2' })).toEqual({
    type: 'user_input',
    content: 'a [REDACTED:$&id], [REDACTED:$&id]',
  });
  expect(() => createRedactor({ patterns: [{ kind: 'x', pattern: 'x' }] })).toThrow(/patterns\[0\]/);
});

it.each(['A', '1', ' ', 'eyJ', 'eyJa-', '://a:', 'a:', 'KEY ', 'KEY=\\"\\', 'bearer ', pem('BEGIN')])(
  'gets through a megabyte of %j, where quadratic time would not',
  (piece) => {
    expect(redact(`x://${piece.repeat(2 ** 20 / piece.length)}. ${KEY}`)).not.toContain(KEY);
  },
);
