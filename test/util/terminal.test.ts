import { expect, it } from 'vitest';
import { forTerminal } from '../../src/util/terminal.js';

it('spells out whatever a terminal would obey', () => {
  expect(forTerminal('\x1b[2J\x1b]0;title\x07\x9b1m\u202eabc\u2066\rover\b\x7f')).toBe(
    '\\u001b[2J\\u001b]0;title\\u0007\\u009b1m\\u202eabc\\u2066\\u000dover\\u0008\\u007f',
  );
});

it('keeps text, tabs, line breaks and joined emoji', () => {
  expect(forTerminal('é\t日本\r\n👩‍💻\n')).toBe('é\t日本\n👩‍💻\n');
});

it('keeps the value of a line of JSON', () => {
  const value = { text: '\x9b\u202e\x1b\r\n\\\x7f' };
  expect(JSON.parse(forTerminal(JSON.stringify(value)))).toEqual(value);
});
