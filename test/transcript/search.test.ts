import fc from 'fast-check';
import { expect, it } from 'vitest';
import { createMatcher } from '../../src/transcript/search.js';
import { recordsOf, says, user } from './support.js';

function finds(query, text, options) {
  const matcher = createMatcher(query, options);
  const records = recordsOf([says(text)]);
  const found = matcher.match(records).length > 0;
  if (found) expect(matcher.mayMatch(JSON.stringify(records[0]))).toBe(true);
  return found;
}

it.each([
  ['say "hi"', 'they say "hi"'],
  ['C:\\new', 'in C:\\new\\folder'],
  ['café', 'CAFE\u0301'],
  ['cafe\u0301', 'Café'],
  ['οδός', 'ΟΔΌΣ'],
  ['a.b(c)[', 'a.b(c)['],
  ['one\ntwo', 'one\ntwo'],
  ['日本', '日本語'],
])('finds %j as typed', (text, content) => expect(finds({ text }, content)).toBe(true));

it('finds neither keys, types, escapes nor the wrong case when told', () => {
  for (const text of ['content', 'llm_response', 'text', 'ntwo', 'o.e'])
    expect(finds({ text }, 'one\ntwo')).toBe(false);
  expect(finds({ text: 'One' }, 'one', { caseSensitive: true })).toBe(false);
  expect(createMatcher({ text: 'needle' }).mayMatch(JSON.stringify(user('hay')))).toBe(false);
});

it('never rules out a line that matches', () => {
  const unit = fc.constantFrom(...'nNeék"\\\n\x1b\u0301\u0323\u212aſ😀가\u1100\u1161', '\ud83d', '\ude00');
  const text = fc.string({ unit, minLength: 1, maxLength: 4 });
  const property = fc.property(text, text, text, (a, b, c) => void finds({ text: b }, a + b + c));
  fc.assert(property, { seed: 4, numRuns: 2000 });
});

it('gives a short snippet of whole characters on one line', () => {
  const records = recordsOf([user('hay'), user(`${'😀'.repeat(99)}\nissue-42\n${'😀'.repeat(99)}`)]);
  const snippet = `…${'😀'.repeat(29)} issue-42 ${'😀'.repeat(29)}…`;
  expect(createMatcher({ regex: '^ISSUE\\-\\d+$' }).match(records)).toEqual([
    { seq: 2, ts: records[1].ts, type: 'user_input', snippet },
  ]);
});

it('refuses a bad query, and stops a catastrophic one', () => {
  const invalid = expect.objectContaining({ code: 'INVALID_INPUT' });
  for (const query of [{ regex: '(' }, { text: '' }, {}, { text: 'a', regex: 'a' }]) {
    expect(() => createMatcher(query)).toThrow(invalid);
  }
  expect(() => finds({ regex: '(a+)+$' }, `${'a'.repeat(80)}!`)).toThrow(invalid);
  expect(finds({ regex: 'a+' }, 'a')).toBe(true);
});

it("passes over an adapter's signature and pointers, but not over a user's fields of those names", () => {
  const rest = { text: { $: ['content', 0] }, note: 'kept' };
  const records = recordsOf([
    { type: 'item', by: 'openai-agents', rest },
    { type: 'item', by: 'two agents', rest },
  ]);
  const seqs = (text) =>
    createMatcher({ text })
      .match(records)
      .map(({ seq }) => seq);
  expect(['agents', 'content', 'kept'].map(seqs)).toEqual([[2], [2], [1, 2]]);
});
