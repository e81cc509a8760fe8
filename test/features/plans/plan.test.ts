import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readPlanFiles, writePlanFolder } from '../../../src/features/plans/files.js';
import { describePlan } from '../../../src/features/plans/plan.js';
import { parseSections } from '../../../src/features/plans/sections.js';
import { scratchFolder } from '../../support/cleanup.js';
import { forkFixture } from '../../support/processes.js';
import { sharedTranscripts } from '../../support/shared.js';

const PLAN = `# Ship

## Build
- task_id: A

### Check
- step_id: 1

## Release
* task_id: \`B\`

### Check
step_id: 1
Watch the graphs.

## Announce
1. task_id: C
`;
const stamp = { sessionId: 'old', updatedAt: { markdown: '2026-01-05T09:30:00Z' } };
const ids = async (markdown: string) => (await parseSections(markdown)).map(({ id }) => id);
const filesOf = (folder: string) =>
  Object.fromEntries(readdirSync(folder).map((name) => [name, readFileSync(join(folder, name), 'utf8')]));

describe('sections', () => {
  test('have lines, parents and anchors, also with a BOM and CRLF', async () => {
    const sections = await parseSections(PLAN);
    expect(sections.map((each) => [each.id, each.lineStart, each.lineEnd, each.parentId, each.anchorTerms])).toEqual([
      ['ship', 0, 1, undefined, ['Ship']],
      ['build', 2, 4, 'ship', ['A', 'Build']],
      ['check', 5, 7, 'build', ['1', 'Check']],
      ['release', 8, 10, 'ship', ['B', 'Release']],
      ['check-2', 11, 14, 'release', ['1', 'Check']],
      ['announce', 15, 16, 'ship', ['Announce', 'C']],
    ]);
    expect(await parseSections(`\uFEFF${PLAN.replaceAll('\n', '\r\n')}`)).toEqual(sections);
    expect(await parseSections(PLAN.replaceAll('\n', '\r').trimEnd())).toEqual(sections);
  });

  test('begin at real headings only', async () => {
    const traps = '---\ntitle: x\n---\n```sh\n# a\n```\n~~~\n# b\n~~~\n\n    # c\n\n#d\n\n> # e\n\n<!--\n# f\n-->\n';
    expect(await parseSections(`${traps}Two\nlines *of* \`it\`\n===\n`)).toEqual([
      {
        id: 'two-lines-of-it',
        heading: 'Two lines of it',
        level: 1,
        lineStart: 19,
        lineEnd: 21,
        anchorTerms: ['Two lines of it'],
      },
    ]);
    expect(await ids('')).toEqual([]);
  });

  test('never share an id', async () => {
    expect(await ids('# A\n# A 2\n# a\n# A 2\n# 修复\n# 验证\n# जाँच\n# 🎉\n#\n')).toEqual([
      'a',
      'a-2',
      'a-3',
      'a-2-2',
      '修复',
      '验证',
      'जाँच',
      'section',
      'section-2',
    ]);
  });

  test('take anchors from their first ten lines', async () => {
    const [section] = await parseSections(`# T\n${'\n'.repeat(8)}current_step_id: in\ntask_id: out\n`);
    expect(section.anchorTerms).toEqual(['T', 'in']);
  });
});

describe('resuming', () => {
  const at = (parts: object) => describePlan({ markdown: PLAN, cursorStale: false, ...parts });

  test('gives the text of the section, and the progress', async () => {
    const plan = await at({
      markdown: PLAN.replaceAll('\n', '\r\n'),
      cursor: { currentTaskId: 'B', currentStepId: '1' },
    });
    expect(plan.resume?.text).toBe('### Check\nstep_id: 1\nWatch the graphs.');
    expect(plan.progress).toMatchObject({ done: 2, total: 5 });
    expect(plan.progress.steps.map(({ status }) => status)).toEqual(['done', 'done', 'current', 'current', 'pending']);
  });

  test.each([
    [{}, 'build', 0],
    [{ cursor: { currentSectionId: 'release' }, state: { activeSectionId: 'build' } }, 'release', 2],
    [{ state: { activeTaskId: 'C' } }, 'announce', 4],
    [{ cursor: { lastCompletedTaskId: 'A' } }, 'release', 2],
    [{ cursor: { lastCompletedTaskId: 'C' } }, undefined, 5],
    [{ cursor: { currentSectionId: 'gone', lastCompletedTaskId: 'A' } }, undefined, 2],
    [
      { cursor: { currentSectionId: 'check', currentTaskId: 'B', currentStepId: '1' }, cursorStale: true },
      'check-2',
      2,
    ],
    [{ cursor: { currentSectionId: 'build' }, state: { status: 'completed' } }, undefined, 5],
  ])('%j resumes at %s', async (parts, id, done) => {
    const plan = await at(parts);
    expect([plan.resume?.section.id, plan.progress.done]).toEqual([id, done]);
  });
});

describe('files', () => {
  test('the sample folder is read, and written again byte for byte', async (context) => {
    const sample = join(sharedTranscripts, '../plan');
    if (!existsSync(sample)) context.skip('../shared/plan is absent');
    const plan = await readPlanFiles(sample);
    expect(plan).toMatchObject({ cursorStale: false, cursor: { cursorType: 'task', currentTaskOrdinal: 2 } });
    const folder = scratchFolder();
    await writePlanFolder(folder, plan, { ...stamp, sessionId: 'fix-login' });
    expect(filesOf(folder)).toEqual(filesOf(sample));
    expect(await readPlanFiles(join(sample, 'plan.md'))).toEqual({ markdown: plan.markdown, cursorStale: false });
  });

  test('a stale cursor is still known, as is one whose plan was edited in the folder', async () => {
    const folder = scratchFolder();
    const plan = { markdown: PLAN, cursor: { currentTaskId: 'B' }, cursorStale: true };
    const earlier = { ...stamp, updatedAt: { ...stamp.updatedAt, cursor: '2026-01-01T00:00:00Z' } };
    await writePlanFolder(folder, plan, earlier);
    expect(await readPlanFiles(folder)).toEqual(plan);
    await writePlanFolder(folder, { ...plan, cursorStale: false }, earlier);
    writeFileSync(join(folder, 'plan.md'), `\uFEFF${PLAN.replaceAll('\n', '\r\n')}`, 'utf16le');
    expect((await readPlanFiles(folder)).cursorStale).toBe(false);
    writeFileSync(join(folder, 'plan.md'), `# First\n${PLAN}`);
    expect((await readPlanFiles(folder)).cursorStale).toBe(true);
  });

  test.each([
    ['{', /state.json: is not JSON/],
    ['{"version":2}', /json: version: must be the number 1/],
    ['{"version":1,"round_hint":"3"}', /round_hint/],
    ['{"version":1,"stauts":"x"}', /unknown key "stauts"/],
    [Buffer.from([0xe9]), /not UTF-8/],
  ])('a state of %s is refused', async (text, message) => {
    const folder = scratchFolder();
    await expect(readPlanFiles(folder)).rejects.toThrow(/nor a folder with a plan.md/);
    writeFileSync(join(folder, 'plan.md'), PLAN);
    writeFileSync(join(folder, 'state.json'), text);
    await expect(readPlanFiles(folder)).rejects.toThrow(message);
  });

  test('a writer killed at any step leaves the old plan or the new, and other files alone', async () => {
    const old = { markdown: '# old', state: { status: 'old' }, cursor: { resumeNote: 'old' }, cursorStale: false };
    const outcomes = await Promise.all(
      Array.from({ length: 10 }, async (_, n) => {
        const folder = scratchFolder();
        writeFileSync(join(folder, 'notes.txt'), 'mine');
        await writePlanFolder(folder, old, stamp);
        const exit = await forkFixture(new URL('write-and-die.mjs', import.meta.url), { args: [folder, `${n + 1}`] })
          .exited;
        const visible = Object.entries(filesOf(folder)).filter(([name]) => !name.startsWith('.'));
        const words = visible.flatMap(([, text]) => text.match(/old|new|mine/g) ?? []);
        expect(words).toContain('mine');
        expect(words.includes('old') && words.includes('new')).toBe(false);
        return { exit, plan: await readPlanFiles(folder) };
      }),
    );
    const fresh = { markdown: '# new', cursor: { resumeNote: 'new' }, cursorStale: false };
    expect(outcomes.map(({ plan }) => plan)).toEqual([old, ...Array(9).fill(fresh)]);
    expect(outcomes.map(({ exit }) => exit.signal ?? exit.code)).toEqual([...Array(9).fill('SIGKILL'), 0]);
  });
});
