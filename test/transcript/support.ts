import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll } from 'vitest';
import { openTranscript } from '../../src/transcript/import/index.js';
import { Conversation } from '../../src/transcript/messages.js';

export const FIXTURES = fileURLToPath(new URL('../fixtures/transcripts', import.meta.url));
export const CORPUS = fileURLToPath(new URL('../../../shared/transcripts', import.meta.url));
export const hasCorpus = existsSync(CORPUS);
export const corpusFacts = hasCorpus ? JSON.parse(readFileSync(join(CORPUS, 'facts.json'), 'utf8')).files : {};

const scratch = mkdtempSync(join(tmpdir(), 'baton-transcript-'));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

export const scratchFolder = () => mkdtempSync(join(scratch, 'case-'));

export function scratchFile(content) {
  const path = join(scratchFolder(), 'transcript');
  writeFileSync(path, content);
  return path;
}

export async function* stream(items) {
  yield* items;
}

export async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

/** The events of a file as the log would give them back. */
export async function load(path, options = {}) {
  const { events } = await openTranscript(path, options);
  return JSON.parse(JSON.stringify(await collect(events)));
}

export const recordsOf = (events) =>
  events.map(({ from, ...event }, index) => ({
    seq: index + 1,
    ts: '2026-01-02T12:00:00.000Z',
    ownerVersion: 0,
    ...(from && (typeof from === 'object' ? { from } : {})),
    event: typeof from === 'string' ? { ...event, from } : event,
  }));

export const parseLines = (text) =>
  text
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));

export const user = (content) => ({ type: 'user_input', content });
export const says = (text) => ({ type: 'llm_response', content: [{ type: 'text', text }] });
export const calls = (...ids) => ({
  type: 'llm_response',
  content: ids.map((id) => ({ type: 'tool_use', id, name: 'run', input: { id } })),
});
export const result = (id, content = `result of ${id}`) => ({ type: 'tool_result', id, content });
export const checkpoint = (promptIndex) => ({ type: 'checkpoint', promptIndex, promptPreview: `p${promptIndex}` });
export const rewound = (toPromptIndex) => ({ type: 'rewound', toPromptIndex });

export const linesFile = (records) => scratchFile(records.map((record) => `${JSON.stringify(record)}\n`).join(''));

export function fold(events, partial = false) {
  const conversation = new Conversation({ partial });
  for (const record of recordsOf(events)) conversation.add(record);
  return conversation;
}
