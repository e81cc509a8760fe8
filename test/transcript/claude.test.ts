import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { digestOf } from '../../src/util/digest.js';
import { History, histories, saidBySdk, saidIn } from './claude-histories.js';
import { CORPUS, checkpoint, fold, linesFile, load, parseLines, rewound, says, scratchFile, user } from './support.js';

const saidOf = (events) => saidIn(fold(events).messages({ unanswered: 'drop' }).messages);
const texts = (events) => saidOf(events).map((each) => each.replace(/^\w+: /, ''));
const imported = (rows) => load(linesFile(rows));
const tokensIn = (events) => events.reduce((sum, { usage }) => sum + (usage ? usage.input + usage.output : 0), 0);

function branched() {
  const history = new History();
  history.prompt('prompt one');
  history.reply('One.');
  history.prompt('prompt two');
  history.reply('Two.');
  history.rewind(0, 'prompt three');
  history.reply('Three.');
  return history;
}

describe("Claude's live rows", () => {
  it('are those of getSessionMessages, in generated histories', async () => {
    const sameAsSdk = async (rows) => {
      expect(saidOf(await imported(rows))).toEqual(await saidBySdk(rows));
    };
    await fc.assert(fc.asyncProperty(histories, sameAsSdk), { seed: 1, numRuns: 150 });
  });

  const files = [CORPUS, join(CORPUS, '../faults/files')].flatMap((folder) =>
    existsSync(folder) ? readdirSync(folder).flatMap((name) => (/^claude/.test(name) ? [join(folder, name)] : [])) : [],
  );
  it.skipIf(files.length === 0)('are those in public files (skipped where ../shared is absent)', async () => {
    for (const path of files) {
      // The SDK reads a sub-agent's file by another call.
      const rows = parseLines(readFileSync(path, 'utf8')).map((row) => ({ ...row, isSidechain: false }));
      const expected = await saidBySdk(rows);
      expect(expected.length).toBeGreaterThan(1);
      expect(saidOf(await load(path)), path).toEqual(expected);
    }
  });

  it('outlast an export as jsonl and an import of that', async () => {
    const history = branched();
    history.queued(0, 'A long prompt, typed during a tool. '.repeat(5));
    const events = await imported(history.rows);
    expect(texts(events)).toHaveLength(5);
    expect(texts(await imported(await imported(events)))).toEqual(texts(events));
  });

  it('go on across a line that was left out', async () => {
    const lines = branched().rows.map((row, at) => (at === 1 ? '{"type":' : JSON.stringify(row)));
    const events = await load(scratchFile(lines.slice(0, 4).join('\n')), { skipBadLines: true });
    expect(texts(events)).toEqual(['prompt one', 'prompt two', 'Two.']);
  });

  it('begin at a summary whose boundary was left out, and at a row whose parent the file never had', async () => {
    const history = branched();
    history.compact();
    const lines = history.rows.map((row) => (row.subtype === 'compact_boundary' ? '{"type":' : JSON.stringify(row)));
    const events = await load(scratchFile(lines.join('\n')), { skipBadLines: true });
    expect(texts(events)).toEqual([expect.stringContaining('summary')]);
    const rows = branched().rows.slice(0, 4).toSpliced(1, 1);
    expect(texts(await imported(rows))).toEqual(['prompt two', 'Two.']);
    expect(saidOf(await imported(await imported(rows)))).toEqual(await saidBySdk(rows));
  });

  it('follow each other where they have no links', async () => {
    const rows = branched().rows.map(({ parentUuid: _, ...row }) => row);
    expect(texts(await imported(rows))).toHaveLength(6);
    expect(texts(await imported([...rows.slice(0, 4), rows[1], ...rows.slice(4)]))).toHaveLength(6);
  });

  it('need no repair for a response that opens with a line break', async () => {
    const history = branched();
    history.reply('\n\n');
    history.tools(0);
    expect(fold(await imported(history.rows)).messages().repairs).toEqual([]);
  });

  it('go on from a result that a compaction copied, which names its call from before', async () => {
    const history = new History();
    history.prompt();
    history.tools(0);
    const [, call, result] = history.rows;
    history.compact();
    history.add({ type: 'assistant', message: call.message, timestamp: call.timestamp });
    history.add({ ...history.result(call), timestamp: result.timestamp }, call);
    history.reply();
    expect(await saidBySdk(history.rows)).toContain('user: summary 4');
    expect(saidOf(await imported(history.rows))).toEqual(await saidBySdk(history.rows));
  });

  it('have a queued prompt once, if it was also given a row of its own', async () => {
    const history = branched();
    history.queued(0, 'Hurry.');
    const { source_uuid: uuid } = history.rows.at(-1).attachment;
    history.reply();
    history.add(history.user('Hurry.', { uuid }));
    expect(saidOf(await imported(history.rows))).toEqual(await saidBySdk(history.rows));
  });

  it('end where their links go round', async () => {
    const history = branched();
    history.rows[0].parentUuid = history.rows[1].uuid;
    expect(saidOf(await imported(history.rows))).toEqual(await saidBySdk(history.rows));
  });

  it('are shown and counted once when they are written again, and not charged to a fork', async () => {
    const history = new History();
    history.prompt();
    history.tools(0);
    history.compact();
    const events = await imported([...history.rows, ...history.rows]);
    const said = events.map(({ type }) => type).filter((type) => !type.startsWith('claude-code.'));
    expect(said).toEqual(['session_start', 'user_input', 'llm_response', 'tool_result', 'compaction']);
    const fork = history.rows.map((row) => ({ ...row, forkedFrom: { sessionId: 'parent', messageUuid: row.uuid } }));
    expect([tokensIn(events), tokensIn(await imported(fork))]).toEqual([11, 0]);
  });
});

describe("beside Claude's rows", () => {
  const sent = (text) => ({ ...user(text), from: { host: 'web' } });

  it('later events follow, and a rewind takes rows away', async () => {
    const [start, ...rows] = await imported(branched().rows);
    expect(texts([start, ...rows, user('four'), says('Four.')]).slice(-3)).toEqual(['Three.', 'four', 'Four.']);
    const [one, two] = [rows.slice(0, 2), rows.slice(2, 4)];
    expect(texts([...one, checkpoint(0), ...two, rewound(0)])).toEqual(['prompt one', 'One.']);
    expect(texts([...one, checkpoint(0), two[0], rewound(0), two[1]])).toEqual(['prompt one', 'One.', 'Two.']);
  });

  it('input that Claude was given stands once, and goes with its branch', async () => {
    const [, ...rows] = await imported(branched().rows);
    const log = [sent('prompt one'), rows[0], rows[1], sent('two, reworded'), ...rows.slice(2), sent('waiting')];
    expect(texts(log)).toEqual(['prompt one', 'One.', 'prompt three', 'Three.', 'waiting']);
  });

  it("a prompt that is stored as its input's hash is that input, also after a summary", async () => {
    const history = new History();
    history.prompt();
    history.compact();
    const { message: _, ...row } = history.prompt();
    const [, first, boundary, summary] = await imported(history.rows);
    const prompt = { type: 'claude-code.user', by: 'claude-agent-sdk', rest: row, sent: digestOf('Go on.') };
    expect(texts([first, sent('Go on.'), boundary, summary, prompt])).toEqual(['summary 2', 'Go on.']);
    expect(fold([sent('Go on.'), boundary, summary, prompt], true).needsEarlierRows).toBe(false);
    expect(fold([boundary, summary, prompt], true).needsEarlierRows).toBe(true);
  });

  it('the start of an abandoned call is no open call', async () => {
    const history = new History();
    history.prompt();
    const { id } = history.call().message.content[0];
    history.rewind();
    const [, prompt, call, again] = await imported(history.rows);
    const start = { type: 'tool_call_start', id, name: 'run' };
    expect(fold([prompt, call, start]).recovery().calls).toMatchObject([{ id, started: true }]);
    expect(fold([prompt, call, start, again]).recovery().calls).toEqual([]);
  });
});
