import { expect, test } from 'vitest';
import { oneLine, table } from '../../src/cli/output.js';

const FAMILY = '👨‍👩‍👧‍👦';

test('a table lines up wide characters, emoji and combining marks', () => {
  const rows = ['日本語', FAMILY, 'e\u0301', 'plain'].map((name, index) => [name, index]);
  expect(table(['NAME', 'N'], rows).split('\n')).toEqual([
    'NAME    N',
    '日本語  0',
    `${FAMILY}      1`,
    'e\u0301       2',
    'plain   3',
  ]);
});

test.each([
  ['abcdef', 6, 'abcdef'],
  ['abcdefg', 6, 'abcde…'],
  ['日本語です', 6, '日本…'],
  [FAMILY.repeat(4), 5, `${FAMILY}${FAMILY}…`],
  ['e\u0301'.repeat(4), 4, 'e\u0301'.repeat(4)],
  ['\x1b[31mred', 9, '\\u001b[3…'],
])('%j is cut to %i columns between whole characters', (text, width, line) => {
  expect(oneLine(text, width)).toBe(line);
});
