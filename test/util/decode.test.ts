import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readSettingsFile } from '../../src/cli/settings.js';
import { openTranscript } from '../../src/transcript/import/index.js';
import { readText } from '../../src/util/text-files.js';
import { scratchFolder } from '../support/cleanup.js';
import { collect } from '../support/deployment.js';

const WORD = 'café';
const le = (text: string) => Buffer.from(text, 'utf16le');
const utf32 = (text: string) => le([...text].map((character) => `${character}\0`).join(''));

function fileOf(bytes: Buffer) {
  const path = join(scratchFolder(), 'file');
  writeFileSync(path, bytes);
  return path;
}

const firstContent = async (path: string) => (await collect((await openTranscript(path)).events)).at(-1).content;

describe.each([
  ['a text file', WORD, readText],
  ['a settings file', `{"tenant":"${WORD}"}`, async (path: string) => (await readSettingsFile(path)).tenant],
  [
    'a JSONL transcript',
    `{"type":"user_input","content":"${WORD}"}\n{"type":"user_input","content":"${WORD}"}\n`,
    firstContent,
  ],
  ['a JSON transcript', `[\n{"role":"user","content":"${WORD}"}\n]`, firstContent],
])('%s', (_, text, read) => {
  test.each([
    ['UTF-8', Buffer.from(text)],
    ['marked UTF-8', Buffer.from(`\ufeff${text}`)],
    ['marked UTF-16LE', le(`\ufeff${text}`)],
    ['marked UTF-16BE', le(`\ufeff${text}`).swap16()],
  ])('reads as %s', async (_, bytes) => {
    expect(await read(fileOf(bytes))).toBe(WORD);
  });

  const ascii = text.replaceAll('é', 'e');
  test.each([
    ['unmarked UTF-16LE', le(ascii), /without a byte order mark/],
    ['unmarked UTF-16BE', le(ascii).swap16(), /without a byte order mark/],
    ['UTF-32', utf32(`\ufeff${text}`), /NUL bytes/],
    ['Latin-1', Buffer.from(text, 'latin1'), /not (valid )?UTF-8/],
    ['UTF-16 with half a character', le(`\ufeff\ud800${text}`), /UTF-16LE/i],
  ])('is refused as %s, with its path and the cause', async (_, bytes, cause) => {
    const path = fileOf(bytes);
    const reading = read(path);
    await expect(reading).rejects.toMatchObject({ code: 'INVALID_INPUT', message: expect.stringContaining(path) });
    await expect(reading).rejects.toThrow(cause);
  });
});

test('a NUL inside a text stays', async () => {
  expect(await readText(fileOf(Buffer.from('# Plan\0')))).toBe('# Plan\0');
});
