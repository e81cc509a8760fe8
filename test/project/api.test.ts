import { expect, test } from 'vitest';
import { apiReport } from './api-report.js';

const { text, undocumented } = apiReport();

test('the public API is what docs/api.txt says', async () => {
  await expect(text).toMatchFileSnapshot('../../docs/api.txt');
});

test('every export has a doc comment', () => {
  expect(undocumented).toEqual([]);
});
