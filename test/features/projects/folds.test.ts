import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { diffProject } from '../../../src/features/projects/diff.js';
import { readProjectFolder, writeProjectFolder } from '../../../src/features/projects/files.js';
import { attemptGoal, changeGoal, GoalFold, setGoal } from '../../../src/features/projects/goal.js';
import { addMemory, forgetMemories, MemoryFold } from '../../../src/features/projects/memory.js';
import { deletePrompt, PromptFold, savePrompt } from '../../../src/features/projects/prompts.js';
import { TermIndex } from '../../../src/features/projects/term-index.js';
import { scratchFolder } from '../../support/cleanup.js';

const DAY_MS = 86_400_000;

function project(...events) {
  const folds = { memory: new MemoryFold(), goal: new GoalFold(), prompts: new PromptFold() };
  let seq = 0;
  const append = (event, ms = seq) => {
    const record = {
      seq: ++seq,
      ts: new Date(ms).toISOString(),
      ownerVersion: 0,
      event: JSON.parse(JSON.stringify(event)),
    };
    for (const fold of Object.values(folds)) fold.add(record);
  };
  for (const event of events) append(event);
  const contents = () => ({
    settings: { maxDelegationWidth: 8 },
    memories: folds.memory.list().sort((a, b) => a.id.localeCompare(b.id)),
    goal: folds.goal.get(),
    prompts: folds.prompts.find(),
  });
  return { ...folds, append, contents };
}
const texts = (memories) => memories.map(({ text }) => text);
const full = {
  text: 'No "mocks"\nof Redis',
  scope: 'user-memory',
  type: 'anti-pattern',
  priority: 'high',
  tags: ['a, b'],
  confidence: 0,
};

describe('memory', () => {
  test('keeps every field, and merges duplicates within a scope', () => {
    const { memory } = project(
      addMemory(full),
      addMemory({ text: ' no "MOCKS" of redis.', scope: 'user-memory', tags: ['A, B', 'c'] }),
      addMemory(full.text),
    );
    expect(memory.list()).toMatchObject([
      { scope: 'project-memory', type: 'fact', priority: 'medium', confidence: 1 },
      { ...full, tags: ['a, b', 'c'], createdAt: new Date(0).toISOString(), updatedAt: new Date(1).toISOString() },
    ]);
    memory.search('mocks', { scope: 'user-memory' })[0].tags.push('changed by the caller');
    expect(memory.list({ tags: ['C'] })).toMatchObject([{ tags: ['a, b', 'c'] }]);
  });

  test('refuses bad entries, and a query that would forget everything', () => {
    const { memory, append } = project(addMemory('Use pnpm'), addMemory('Use tabs'));
    for (const bad of [' ', { text: 'x', confidence: 2 }, { text: 'x', tag: 'y' }])
      expect(() => addMemory(bad)).toThrow(/memory/);
    expect(() => addMemory('x'.repeat(16_001))).toThrow(expect.objectContaining({ code: 'TOO_LARGE' }));
    for (const bad of [{ containing: '' }, { containing: ' \n' }, {}, { id: undefined }, { scope: 'project-memory' }]) {
      expect(() => memory.select(bad)).toThrow(expect.objectContaining({ code: 'INVALID_INPUT' }));
    }
    append(forgetMemories(memory.select({ containing: 'PNPM' })));
    expect(texts(memory.search('use pnpm'))).toEqual(['Use tabs']);
  });

  test('is searched by text and tags, in any script', () => {
    const { memory } = project(
      addMemory({ text: 'Sessions expire hourly', tags: ['cookie'] }),
      addMemory('The cookie path is wrong'),
      addMemory('The build retries twice'),
      addMemory('登录失败时重试'),
    );
    expect(texts(memory.search('the Cookies'))).toEqual(['Sessions expire hourly', 'The cookie path is wrong']);
    expect(texts(memory.search('retry'))).toEqual(['The build retries twice']);
    expect(texts(memory.search('登录'))).toEqual(['登录失败时重试']);
    expect(memory.search('')).toEqual([]);
    expect(texts(memory.related(memory.search('path')[0]))).toEqual(['Sessions expire hourly']);
  });

  test.each([
    [{ priority: 'critical' }, {}, 0],
    [{ type: 'decision' }, {}, 0],
    [{}, { confidence: 0.5 }, 0],
    [{}, {}, 200],
  ])('recall prefers %j to %j of %i days before', (better, worse, days) => {
    const { memory, append } = project();
    append(addMemory({ text: 'deploy better', ...better }), 300 * DAY_MS);
    for (let n = 0; n < 10; n++) append(addMemory({ text: `deploy ${n}`, ...worse }), (300 - days) * DAY_MS);
    const recalled = memory.recall('deploy it', {}, 300 * DAY_MS);
    expect([recalled[0].text, recalled.length]).toEqual(['deploy better', 8]);
  });

  test('the index ranks as scoring every item would', () => {
    const terms = fc.uniqueArray(fc.constantFrom(...'abcdefg'));
    const property = fc.property(fc.array(terms, { maxLength: 60, size: 'max' }), terms, (items, query) => {
      const index = new TermIndex<string[]>();
      index.remove(index.add(query, query), query);
      for (const item of items) index.add(item, item);
      const rarity = (term) => Math.log(1 + items.length / items.filter((item) => item.includes(term)).length);
      const score = (item) =>
        +query.reduce((sum, term) => sum + (item.includes(term) ? rarity(term) : 0), 0).toFixed(6);
      const found = index.search({ terms: new Map(query.map((term) => [term, 1])), limit: 5, accept: () => true });
      expect(found.map(score)).toEqual(
        items
          .map(score)
          .filter(Boolean)
          .sort((a, b) => b - a)
          .slice(0, 5),
      );
    });
    fc.assert(property, { seed: 1 });
  });

  test('an old item with a rare term is found without walking the common ones', () => {
    const index = new TermIndex<number>();
    for (let n = 0; n < 10_000; n++) index.add(n, n === 0 ? ['rare', 'common'] : ['common']);
    let tried = 0;
    const terms = new Map([
      ['common', 1],
      ['rare', 1],
    ]);
    expect(index.search({ terms, limit: 3, accept: () => ++tried > 0 })).toEqual([0, 9_999, 9_998]);
    expect(tried).toBe(3);
    expect(index.search({ terms, limit: 3, accept: (n) => n === 5 })).toEqual([5]);
  });
});

test("a goal's totals count every attempt, and setting it again keeps them", () => {
  const attempts = Array.from({ length: 1_000 }, () => attemptGoal({ outcome: 'failed', tokens: 2, cost: 0.1 }));
  const { goal, append } = project(setGoal('Ship'), ...attempts, changeGoal({ progress: 60 }), setGoal('Ship'));
  expect(goal.get()).toMatchObject({ trend: 'rising', totals: { attempts: 1_000, tokens: 2_000, cost: 100 } });
  append(attemptGoal({ outcome: 'partial', progress: 40 }));
  append(changeGoal({ status: 'paused' }));
  expect(goal.get()).toMatchObject({ status: 'paused', progress: 40, trend: 'falling' });
  expect(() => changeGoal({ progress: 101 })).toThrow('change.progress');
  append(setGoal('Rest'));
  expect(goal.get()).toMatchObject({ text: 'Rest', status: 'active', progress: 0, journal: [] });
});

test('prompts are saved by title, found and deleted', () => {
  const { prompts, append } = project(
    savePrompt({ title: 'Review', text: 'old' }),
    savePrompt({ title: 'review', text: 'Read the diff', tags: ['git'] }),
    savePrompt({ title: 'Commit', text: 'Describe the diff' }),
  );
  expect(texts(prompts.find('DIFF'))).toEqual(['Describe the diff', 'Read the diff']);
  expect(prompts.find('', { tags: ['git'] })).toMatchObject([
    { title: 'review', createdAt: new Date(0).toISOString() },
  ]);
  append(deletePrompt('REVIEW'));
  expect(texts(prompts.find())).toEqual(['Describe the diff']);
});

describe("a project's folder", () => {
  async function exported() {
    const source = project(
      addMemory(full),
      addMemory('Use pnpm'),
      setGoal('Ship'),
      attemptGoal({ outcome: 'partial', progress: 10, cost: 1 }),
      savePrompt({ title: 'Review', text: 'Read\r\nit', tags: ['git'] }),
    );
    const folder = scratchFolder();
    await writeProjectFolder(folder, source.contents());
    return { source, folder, memoryFile: join(folder, 'memory.jsonl') };
  }

  test('carries every field, and a second import changes nothing', async () => {
    const { source, folder } = await exported();
    const files = await readProjectFolder(folder);
    const target = project();
    for (const event of diffProject(target.contents(), files, false).events) target.append(event, DAY_MS);
    expect(target.contents()).toEqual(source.contents());
    expect(diffProject(target.contents(), files, true)).toEqual({ changes: [], events: [] });
  });

  test('shows what was edited by hand, and removes only when told to', async () => {
    const { source, folder, memoryFile } = await exported();
    writeFileSync(memoryFile, '\uFEFF{"text":"Use pnpm","priority":"low"}\r\n\r\n{"text":"New"}');
    writeFileSync(join(folder, 'settings.json'), '{"maxDelegationWidth":2}');
    writeFileSync(join(folder, 'goal.json'), 'null');
    const files = await readProjectFolder(folder);
    expect(diffProject(source.contents(), files, false).changes).toEqual([
      {
        part: 'setting',
        action: 'change',
        name: 'maxDelegationWidth',
        fields: [{ field: 'value', before: 8, after: 2 }],
      },
      {
        part: 'memory',
        action: 'change',
        name: 'Use pnpm',
        fields: [{ field: 'priority', before: 'medium', after: 'low' }],
      },
      { part: 'memory', action: 'add', name: 'New' },
    ]);
    for (const event of diffProject(source.contents(), files, true).events) source.append(event);
    expect([texts(source.memory.list()), source.goal.get()]).toEqual([['New', 'Use pnpm'], undefined]);
  });

  test('names the line that is wrong', async () => {
    const { folder, memoryFile } = await exported();
    const good = readFileSync(memoryFile);
    for (const [line, message] of [
      ['<<<<<<< HEAD', /memory.jsonl:3: is not JSON/],
      ['{"text":"x","type":"rumour"}', /memory.jsonl:3.type/],
      ['{"text":"use pnpm"}', /repeats the memory on line 2/],
    ] as const) {
      writeFileSync(memoryFile, good);
      appendFileSync(memoryFile, line);
      await expect(readProjectFolder(folder)).rejects.toThrow(message);
    }
    await expect(readProjectFolder(join(folder, 'missing'))).rejects.toThrow(/has none of/);
  });
});
