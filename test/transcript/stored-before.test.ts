import { expect, it } from 'vitest';
import { withOrigin } from '../../src/transcript/import/original.js';
import { History, saidIn } from './claude-histories.js';
import { fold, says, user } from './support.js';

/** Each record with the one event that format 1's import made of it. */
const stored = (format, pairs) => pairs.flatMap(([record, event]) => withOrigin(format, record, [event]));
const said = (events) => saidIn(fold(events).messages().messages);

it("Claude's rows that were stored as format 1 are read by today's rules", () => {
  const history = new History();
  const prompt = (text) => [history.prompt(text), user(text)];
  const reply = (text) => [history.reply(text), says(text)];
  const rows = [prompt('prompt one'), reply('One.'), prompt('prompt two'), [history.meta(), user('a skill')]];
  history.rewind(0, 'prompt three');
  rows.push([history.rows.at(-1), user('prompt three')], [history.meta(), user('a skill')]);
  history.queued(0, 'Hurry.');
  rows.push([history.rows.at(-1), { type: 'claude-code.attachment' }], reply('Three.'));
  expect(said(stored('claude-code', [...rows, ...rows]))).toEqual([
    'user: prompt one',
    'assistant: One.',
    'user: prompt three',
    'user: Hurry.',
    'assistant: Three.',
  ]);
});

it('and go on across a line that format 1 left out, of which its log has no sign', () => {
  const history = new History();
  const prompt = (text) => [history.prompt(text), user(text)];
  const reply = (text) => [history.reply(text), says(text)];
  const rows = [prompt('one'), reply('One.'), prompt('two'), reply('Two.')];
  const events = stored('claude-code', rows.toSpliced(1, 1));
  expect(said(events)).toEqual(['user: one', 'user: two', 'assistant: Two.']);
  // A read that begins later cannot tell a missing row from one that it has not come to.
  expect(fold(events, true).needsEarlierRows).toBe(true);
});

it("so are Codex's rollbacks, preambles and messages from other agents", () => {
  const line = (payload) => ({ type: 'response_item', payload });
  const prompt = (text) => [line({ type: 'message', role: 'user', content: text }), user(text)];
  const lines = [
    prompt('<recommended_plugins>notes</recommended_plugins>'),
    [line({ type: 'agent_message', content: [{ type: 'input_text', text: 'one' }] }), { type: 'codex.response_item' }],
    prompt('two'),
    [{ type: 'event_msg', payload: { type: 'thread_rolled_back', num_turns: 1 } }, { type: 'codex.event_msg' }],
  ];
  expect(said(stored('codex', lines))).toEqual(['user: one']);
});

it("so are Cursor's and the AI SDK's messages, which were stored as empty chat messages", () => {
  const text = (words) => [{ type: 'text', text: words }];
  const empty = { type: 'llm_response', content: [] };
  const messages = [
    [{ role: 'user', message: { content: text('one') } }, user([])],
    [{ role: 'assistant', message: { content: [{ type: 'tool_use', name: 'Read', input: {} }] } }, empty],
    [{ role: 'user', parts: text('two') }, user([])],
    [{ role: 'assistant', parts: [{ type: 'unknown' }] }, empty],
    [{ role: 'assistant', parts: text('Two.') }, empty],
  ];
  expect(said(stored('chat', messages))).toEqual([
    'user: one',
    'call call_2_0',
    'user: two',
    'assistant: Two.',
    'result call_2_0',
  ]);
});
