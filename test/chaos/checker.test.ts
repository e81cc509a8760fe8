// Each of the checker's rules for one session, on a history that is made by hand to break it.
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import type { Call, Json, LogRecord, RunFacts } from './checker/evidence.js';
import { checkSession } from './checker/judge.js';

interface Story {
  /** They follow the creation, 100 ms apart unless they say `at`. */
  events?: Json[];
  created?: Json;
  calls?: Partial<Call>[];
  run?: Partial<RunFacts>;
}

function problemsOf({ events = [], created, calls = [], run }: Story): string[] {
  const all = [{ type: 'baton.created', id: 'chat', pool: 'agents', ...created }, ...events];
  const log: LogRecord[] = all.map(({ at, sender, ownerVersion = 0, ...event }, index) => ({
    seq: index + 1,
    ts: new Date(at ?? index * 100).toISOString(),
    ownerVersion,
    from: sender,
    event,
  }));
  const problems: string[] = [];
  checkSession({
    id: 'default/chat',
    log,
    calls: calls.map((call) => ({ kind: 'append', session: 'default/chat', asked: {}, from: 0, to: 9_000, ...call })),
    logs: new Map([['default/chat', log]]),
    run: {
      durability: 'primary',
      shortestTtlMs: 1_000,
      leastAttempts: 2,
      failovers: [],
      restores: [],
      ...run,
    } as RunFacts,
    report: (_, problem) => problems.push(problem),
    excuse: () => undefined,
  });
  return problems;
}

const sender = { host: 'other' };
const acquired = (fence: number, more?: Json) => ({ type: 'baton.acquired', host: 'a', fence, ...more });
const takeover = (fence: number, at: number) => acquired(fence, { reason: 'takeover', ownerVersion: 1, at });
const released = (reason: string) => ({ type: 'baton.released', host: 'a', reason });
const grant = (fence: number, more?: Json) => ({
  kind: 'grant',
  asked: { fence, ownerVersion: 0, host: 'a', ...more },
});
const guest = grant(1, { guest: true, ttlMs: 1_000 });
const renewal = { kind: 'renew', asked: { fence: 1 }, told: {}, from: 900, to: 910 };
const started = { type: 'baton.step_started', key: 'pay' };
const finished = { type: 'baton.step_finished', key: 'pay', result: 1 };
const effect = { kind: 'effect', asked: { key: 'pay', fence: 1, since: 0 } };
const twoThrows = [acquired(1), released('error'), acquired(2), released('error'), { type: 'baton.failed' }];
const restore = (start: number, to: number) => ({
  from: start,
  lostFrom: to,
  to,
  restoredAt: to + 50,
  archived: [],
  damaged: [],
});

test.each<[RegExp, Story]>([
  [/written under the old lease/, { events: [acquired(2), { type: 'note', op: 'late', fence: 1 }] }],
  [/ends a lock that is not the open one/, { events: [{ type: 'baton.handoff_committed', lock: 'other' }] }],
  [/is still locked/, { events: [{ type: 'baton.handoff_locked', lock: 'stuck' }] }],
  [/is still held/, { events: [acquired(1)] }],
  [/displaces the live lease/, { events: [acquired(1), takeover(2, 5_000)], calls: [grant(1)] }],
  [/b was given the lease of a/, { events: [acquired(1)], calls: [grant(1), grant(1, { host: 'b' })] }],
  [/after its lease had run out/, { events: [acquired(1), { type: 'note', fence: 1, at: 1_200 }], calls: [guest] }],
  [/takes over .* while it was valid/, { events: [acquired(1), takeover(2, 1_500)], calls: [guest, renewal] }],
  [
    /refused as gone while it was valid/,
    {
      events: [acquired(1)],
      calls: [guest, { asked: { fence: 1 }, to: 500, error: { code: 'LEASE_LOST', reason: 'gone', message: '' } }],
    },
  ],
  [/dealt with 0 times/, { events: [{ type: 'task', sender }] }],
  [/released with input waiting/, { events: [acquired(1), { type: 'task', sender }, released('done')] }],
  [
    /answers another input/,
    {
      events: [
        { type: 'task', sender },
        { type: 'done', input: 2, answers: 'other' },
      ],
    },
  ],
  [
    /apart from its acknowledgement/,
    {
      events: [
        { type: 'task', sender },
        { type: 'baton.acked', seq: 2 },
        { type: 'done', input: 2 },
      ],
    },
  ],
  [
    /already cancelled/,
    {
      events: [
        { type: 'task', sender },
        { type: 'baton.cancelled', sender },
        { type: 'in_flight_start', context: '2' },
        { type: 'note', op: 'work', fence: 1 },
      ],
    },
  ],
  [/silent reported 0 times/, { events: [{ type: 'baton.child_spawned', child: 'silent' }] }],
  [/gives the session up after 1/, { events: twoThrows.slice(2), calls: [grant(2, { maxAttempts: 2 })] }],
  [/gives the session up after 2/, { events: twoThrows, calls: [grant(2)] }],
  [
    /gives the session up after 1/,
    {
      events: twoThrows,
      calls: [
        grant(2, { maxAttempts: 2 }),
        { kind: 'serve', asked: { fence: 1 }, error: { code: 'UNAVAILABLE', message: '' } },
      ],
    },
  ],
  [/its lifecycle has not failed/, { created: { metadata: { errand: 'abandon' } }, events: [acquired(1)] }],
  [
    /moves from a to c/,
    {
      created: { lifecycle: { initial: 'a', states: { a: ['b'] } } },
      events: [{ type: 'baton.state_changed', from: 'a', to: 'c' }],
    },
  ],
  [/starts the finished step/, { events: [started, finished, started] }],
  [/had an effect/, { events: [acquired(1), started, started], calls: [effect, effect] }],
  [/saw the results/, { events: [started, finished, { type: 'observed', results: { pay: 2 } }] }],
  [
    /saw the values/,
    {
      events: [
        { type: 'checkpoint', promptIndex: 0 },
        { type: 'note', sets: { a: 1 } },
        { type: 'rewound', toPromptIndex: 0 },
        { type: 'observed', values: { a: 1 } },
      ],
    },
  ],
  [
    /is not a copy/,
    {
      created: { forkedFrom: { session: 'other', seq: 2 } },
      events: [{ type: 'note', op: 'a' }, { type: 'baton.published' }],
    },
  ],
  [/was in no file/, { calls: [{ kind: 'archived', asked: { lastSeq: 2 }, told: { onDisk: 1 } }] }],
  [
    /called archived, and is not in the log/,
    {
      calls: [{ kind: 'archived', asked: { of: 'a', since: 10 }, told: {}, to: 20 }],
      run: { restores: [restore(0, 30)] },
    },
  ],
])('the checker reports %s', (problem, story) => {
  expect(problemsOf(story)).toContainEqual(expect.stringMatching(problem));
});

const failover = (twoPrimaries: boolean) => [{ from: 0, to: 500, twoPrimaries }];

test.each<[string, Partial<RunFacts>, number]>([
  ['a failover at primary', { failovers: failover(false) }, 0],
  ['two primaries at replicated', { durability: 'replicated', failovers: failover(true) }, 0],
  ['a failover at replicated', { durability: 'replicated', failovers: failover(false) }, 1],
  ['a restore before the archive had it', { restores: [restore(0, 500)] }, 0],
  ['a restore after the archive had it', { restores: [restore(300, 500)] }, 1],
  ['a restore that was due when it was acknowledged', { restores: [restore(0, 90)] }, 1],
])('the checker judges a write that is missing after %s', (_, run, count) => {
  expect(problemsOf({ calls: [{ asked: { op: 'lost' }, told: {}, from: 100, to: 200 }], run })).toHaveLength(count);
});

test.each([
  ['at once', 0, 'timeout', 1],
  ['that is then aborted', 100, 'prepare_failed', 1],
  ['that has run out', 100, 'timeout', 0],
])('the checker judges an append under a lock %s', (_, at, reason, count) => {
  const events = [
    { type: 'baton.handoff_locked', lock: 'a', at: 0 },
    { type: 'note', op: 'late', at },
    { type: 'baton.handoff_unlocked', lock: 'a', reason },
  ];
  expect(problemsOf({ events, calls: [{ asked: { op: 'late' } }] })).toHaveLength(count);
});

const checkpoint = (promptIndex: number) => ({ type: 'checkpoint', promptIndex });
const rewound = (toPromptIndex: number, at?: number) => ({ type: 'rewound', toPromptIndex, at });

test.each([
  ['stands', [], 1],
  ['was undone', [rewound(0)], 0],
  ['is undone meanwhile', [rewound(0, 1_050)], 0],
  ['is undone later', [rewound(0, 2_000)], 1],
  ['was rewound to', [rewound(1)], 1],
  ['was undone and made again', [rewound(0), checkpoint(1)], 1],
])('the checker judges a rewind that does not find a checkpoint which %s', (_, later, count) => {
  const error = { code: 'NOT_FOUND', message: 'There is no checkpoint 1. The latest are 0.' };
  const problems = problemsOf({
    events: [checkpoint(0), checkpoint(1), ...later],
    calls: [{ kind: 'rewind', error, from: 1_000, to: 1_100 }],
  });
  expect(problems).toEqual(Array(count).fill('rewind did not find a checkpoint that existed'));
});

test('the checker imports nothing of Baton', () => {
  const folder = new URL('checker/', import.meta.url);
  const sources = readdirSync(folder).map((file) => readFileSync(new URL(file, folder), 'utf8'));
  const imports = [...sources.join('').matchAll(/ from '(.*)';/g)].map(([, name]) => name);
  expect(imports).toContain('node:fs');
  expect(imports.filter((name) => !/^(node:|\.\/)/.test(name))).toEqual([]);
});
