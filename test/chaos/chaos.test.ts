import { readdirSync, readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { scratchFolder, slowTests, stopAll } from '../support/servers.js';
import { BUGS, type Bug, stagePackage } from './bugs.js';
import { type Call, type Evidence, type LogRecord, readEvidence } from './checker/evidence.js';
import { readLogs } from './checker/files.js';
import { judge } from './checker/judge.js';
import { checkOwnership, checkWork } from './checker/log.js';
import { type ChaosOptions, runChaos } from './run.js';

const RUN_MS = 400_000;

async function evidenceOf(options: Partial<ChaosOptions>) {
  const folder = scratchFolder();
  try {
    await runChaos({ seed: 1, seconds: 20, topology: 'standalone', durability: 'primary', ...options }, folder);
    return readEvidence(folder);
  } finally {
    await stopAll();
  }
}

describe('a short run', () => {
  let evidence: Evidence;
  beforeAll(async () => {
    evidence = await evidenceOf({ seconds: 12 });
  }, RUN_MS);

  test('breaks no guarantee', () => {
    const { violations, faults, totals } = judge(evidence);
    expect(violations).toEqual([]);
    expect(Object.keys(faults).length).toBeGreaterThan(5);
    expect(totals['acknowledged writes']).toBeGreaterThan(20);
  });

  const sent = ({ calls }: Evidence) => calls.find(({ kind, told }) => kind === 'send' && told) as Call;
  const attempts = (copy: Evidence) => copy.calls.filter(({ asked }) => asked.op === sent(copy).asked.op);
  const forgeries: [string, number, (copy: Evidence) => unknown][] = [
    ['an acknowledged write that is missing', 4, (copy) => copy.calls.push({ ...sent(copy), asked: { op: 'lost' } })],
    ['an answer with the wrong seq', 3, (copy) => sent(copy).told.firstSeq++],
    [
      'a refused write that is stored',
      4,
      (copy) => attempts(copy).map((call) => Object.assign(call, { told: undefined, error: { code: 'UNAVAILABLE' } })),
    ],
    ['a write that nobody made', 3, (copy) => attempts(copy).map((call) => Object.assign(call, { asked: {} }))],
    [
      'a read of another record',
      5,
      (copy) => copy.calls.push({ ...sent(copy), kind: 'read', asked: { after: 0 }, told: { seen: ['other'] } }),
    ],
    [
      'a file without its first line',
      5,
      (copy) =>
        Object.values(copy.folders)
          .flatMap(Object.values)
          .map((lines) => lines.shift()),
    ],
    [
      'a lease that outlasts the run',
      6,
      (copy) => Object.assign(copy.audit.before.sessions[sent(copy).session].info, { holder: 'host1' }),
    ],
    ['a restore that changes an owner', 7, (copy) => copy.audit.after.sessions[sent(copy).session].info.ownerVersion++],
  ];
  test.each(forgeries)('would fail on %s', (_, guarantee, forge) => {
    const copy = structuredClone(evidence);
    forge(copy);
    expect(judge(copy).violations.map((violation) => violation.guarantee)).toContain(guarantee);
  });

  test.each([
    ['primary', false, 0],
    ['replicated', true, 0],
    ['replicated', false, 1],
  ] as const)(
    'at %s, a write lost to a failover (two primaries: %s) makes %i violations',
    (durability, twoPrimaries, count) => {
      const lost = { ...sent(evidence), asked: { op: 'lost' } };
      const run = { ...evidence.run, durability, failovers: [{ from: lost.from, to: lost.to, twoPrimaries }] };
      const { violations, totals } = judge({ ...evidence, run, calls: [...evidence.calls, lost] });
      expect([violations.length, totals['acknowledged writes lost to a failover']]).toEqual([count, 1 - count]);
    },
  );

  test.each([
    ['a write under an old lease', 1, { event: { type: 'note', op: 'late', fence: 1 } }],
    ['a commit without a lock', 2, { event: { type: 'baton.handoff_committed', lock: 'other' } }],
    ['a lock that never ends', 6, { event: { type: 'baton.handoff_locked', lock: 'stuck' } }],
    ['input that nobody takes', 6, { event: { type: 'task' }, from: { host: 'other' } }],
    ['a child that never reports', 6, { event: { type: 'baton.child_spawned', child: 'silent' } }],
  ])('would fail on a log that ends with %s', (_, guarantee, ending) => {
    const found: number[] = [];
    const report = (broken: number) => found.push(broken);
    const { logs } = readLogs(evidence, report);
    const id = sent(evidence).session;
    const log = logs.get(id) as LogRecord[];
    log.push({ ...log[log.length - 1], seq: log.length + 1, from: undefined, ...ending });
    checkOwnership(id, log, evidence.run.ttlMs, report);
    checkWork(id, logs, report);
    expect(found).toContain(guarantee);
  });
});

test.each([
  ['at once', 0, { type: 'baton.handoff_unlocked', reason: 'timeout' }, [1]],
  ['that is then aborted', 100, { type: 'baton.handoff_unlocked', reason: 'prepare_failed' }, [1]],
  ['that has run out', 100, { type: 'baton.handoff_unlocked', reason: 'timeout' }, []],
])('the checker judges an append under a lock %s', (_, afterMs, end, expected) => {
  const events = [{ type: 'baton.handoff_locked' }, { type: 'note', op: 'late' }, end];
  const log = events.map((event, index) => ({
    seq: index + 1,
    ts: new Date(index * afterMs).toISOString(),
    ownerVersion: 0,
    event: { ...event, lock: 'the lock' },
  }));
  const found: number[] = [];
  checkOwnership('chat', log, 1_000, (guarantee) => found.push(guarantee));
  expect(found).toEqual(expected);
});

test('the checker imports nothing of Baton', () => {
  const folder = new URL('checker/', import.meta.url);
  const sources = readdirSync(folder).map((file) => readFileSync(new URL(file, folder), 'utf8'));
  const imports = [...sources.join('').matchAll(/ from '(.*)';/g)].map(([, name]) => name);
  expect(imports).toContain('node:fs');
  expect(imports.filter((name) => !/^(node:|\.\/)/.test(name))).toEqual([]);
});

describe.each(Object.keys(BUGS) as Bug[])('the bug %s', (bug) => {
  test('can still be planted', () => {
    expect(() => stagePackage(scratchFolder(), bug)).not.toThrow();
  });

  // A seed does not repeat the races, so a run may miss a bug that the next one meets.
  test.runIf(slowTests)('is caught', { timeout: 3 * RUN_MS }, async () => {
    let caught = false;
    for (let seed = 1; seed <= 3 && !caught; seed++) {
      const { violations } = judge(await evidenceOf({ bug, seed, seconds: 15 }));
      caught = violations.some(({ guarantee }) => BUGS[bug].breaks.includes(guarantee));
    }
    expect(caught).toBe(true);
  });
});
