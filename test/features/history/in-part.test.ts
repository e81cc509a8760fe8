// A read of part of the log answers as a fold of all of it does.
import fc from 'fast-check';
import { expect, it, onTestFinished, vi } from 'vitest';
import { Baton } from '../../../src/api/baton.js';
import { Cursor } from '../../../src/core/log/cursor.js';
import { foldAnnotations } from '../../../src/features/history/annotation-fold.js';
import { Timeline } from '../../../src/features/history/timeline.js';
import { Conversation } from '../../../src/transcript/messages.js';
import { collect, deploy } from '../../support/deployment.js';
import { slowTests, startStandalone } from '../../support/servers.js';
import { until } from '../../support/until.js';
import { POOL, QUICK, recordOf, withAgent } from '../turns/support.js';
import { at, calls, result, says, user, work } from './support.js';

const SEED = 20;

const messageOptions = fc.record(
  {
    last: fc.oneof(fc.nat(6), fc.nat(30)),
    format: fc.constantFrom('anthropic', 'openai', 'ai-sdk', 'ai-sdk-ui'),
    unanswered: fc.constantFrom('error', 'drop'),
    uniqueIds: fc.boolean(),
  },
  { requiredKeys: ['last', 'format'], noNullPrototype: true },
);
const someOptions = fc.array(messageOptions, { minLength: 5, maxLength: 5 });

/** Moves of a few kinds each time, so that one kind does not hide the others. */
const movesOf = (common: string[], rare: string[], maxLength: number) =>
  fc.subarray(rare, { maxLength: 6 }).chain((some) =>
    fc.array(fc.record({ do: fc.constantFrom(...common, ...some), n: fc.noBias(fc.nat(999)) }), {
      minLength: maxLength / 2,
      maxLength,
      size: 'max',
    }),
  );

/** Counts the answers that took less than the whole log, without which the comparison would show nothing. */
function comparer() {
  const take = vi.spyOn(Cursor.prototype, 'take');
  onTestFinished(() => take.mockRestore());
  const inPart = { messages: 0, recovery: 0 };
  const compare = async (session, allOptions) => {
    const records = await collect<never>(session.read());
    const [whole, timeline] = [new Conversation({ partial: false }), new Timeline()];
    for (const record of records) for (const fold of [whole, timeline]) fold.add(record);
    const check = async (kind, read, expected, what: unknown = kind) => {
      take.mockClear();
      expect(await read(), JSON.stringify(what)).toEqual(expected);
      const taken = take.mock.results.reduce((sum, { value }) => sum + (value?.lines.length ?? 0), 0);
      if (taken > 0 && taken < records.length / 2) inPart[kind]++;
    };
    for (const options of allOptions)
      await check('messages', () => session.messages(options), whole.messages(options), options);
    await check('recovery', () => session.recovery(), whole.recovery());
    expect(await session.checkpoints()).toEqual(timeline.checkpoints());
    expect(await session.annotations()).toEqual(await foldAnnotations(records));
  };
  return { compare, inPart };
}

const times = <Item>(count: number, make: () => Item | Item[]) => Array.from({ length: count }, make).flat();
const filler = (count: number) => times(count, () => ({ type: 'progress' }));
const use = (id: string, more = {}) => ({ type: 'tool_use', id, name: 'run', input: { id }, ...more });
const start = (id: string) => ({ type: 'tool_call_start', id, name: 'run' });

/** The owner's events for each move. `n` picks among what came before. */
function ownerMoves() {
  let count = 0;
  const [ids, responses, checkpoints] = [['none'], ['none'], [0]];
  const pick = <Item>(all: Item[], n: number) => all.at(-1 - (n % Math.min(n % 3 === 0 ? 999 : 3, all.length)));
  const fresh = (stem = 'call') => ids[ids.push(`${stem}${count++}`) - 1];
  const named = (event) => ({ ...event, responseId: responses[responses.push(`r${count++}`) - 1] });
  const round = (id: string) => [named(calls(id)), use(id), result(id)];
  const exchange = () => [user(`q${count++}`), ...round(fresh()), named(says(`a${count++}`))];
  return {
    ask: () => [user(`q${count++}`)],
    say: () => [named(says(`a${count++}`))],
    round: () => round(fresh()),
    chat: (n) => times(1 + (n % 12), exchange),
    long: (n) => [...filler(100 + (n % 200)), ...exchange()],
    rounds: (n) => times(n % 30, () => round(fresh())),
    parallel: (n) => {
      const some = times(n % 50 === 0 ? 70 : 3, () => fresh());
      return [calls(...some), ...some.toReversed().map((id) => result(id))];
    },
    call: () => [named(calls(fresh()))],
    'call again': (n) => [named(calls(pick(ids, n)))],
    'round again': (n) => round(pick(ids, n)),
    'round as renamed': (n) => round(`${pick(ids, n)}_2`),
    'round with an odd id': (n) => round(n % 2 ? fresh('a.b:') : `${'long'.repeat(12)}${n % 3}`),
    use: (n) => [use(pick(ids, n))],
    'use alone': () => [use(fresh()), result(ids.at(-1))],
    announce: () => [use(fresh()), calls(ids.at(-1))],
    start: (n) => [start(pick(ids, n))],
    result: (n) => [result(pick(ids, n))],
    fail: () => [calls(fresh()), use(ids.at(-1)), { ...result(ids.at(-1)), isError: true }],
    retried: (n) => [use(pick(ids, n), { retried: true })],
    'result block': (n) => [user([{ type: 'tool_result', tool_use_id: pick(ids, n), content: 'in a block' }])],
    'step result': (n) => [
      {
        type: 'llm_response',
        content: [
          { type: 'tool-call', toolCallId: fresh(), toolName: 'run', input: {} },
          { type: 'tool-result', toolCallId: pick(ids, n), output: 1, providerExecuted: n % 2 === 0 },
        ],
      },
    ],
    sidechain: (n) => [{ ...[calls, use, result][n % 3](pick(ids, n >> 2)), sidechain: true }],
    'message id': (n) => [{ ...user(`q${count++}`), messageId: n % 2 ? `m${n % 7}` : `m${n % 7}-2` }],
    empty: (n) => [n % 2 ? user('') : { type: 'llm_response', content: [] }],
    checkpoint: (n) => [{ type: 'checkpoint', promptIndex: checkpoints[checkpoints.push(n % 40) - 1] }],
    snapshot: () => [{ type: 'file_snapshot', files: [{ path: 'a', action: 'created' }] }],
    rewind: (n) => [{ type: 'rewound', toPromptIndex: n % 8 === 0 ? -1 : pick(checkpoints, n) }],
    retract: (n) => [{ type: 'retracted', [n % 2 ? 'count' : 'inputs']: 1 + (n % 11 === 0 ? n % 40 : n % 3) }],
    edit: (n) => [
      {
        type: 'context',
        replaces: pick(responses, n),
        content: ['', 'edited', calls(pick(ids, n)).content][(n >> 3) % 3],
      },
    ],
    compact: (n) => [
      {
        type: 'compaction',
        messages: [
          { role: 'user', content: 'summary' },
          ...(n % 2 ? [] : [{ role: 'assistant', content: calls(fresh()).content }]),
        ],
      },
    ],
    run: (n) => [
      n % 2 ? { type: 'in_flight_start' } : { type: 'in_flight_end', reason: n % 3 ? 'interrupted' : 'clean' },
    ],
    'row of Claude': () => [
      { ...calls(fresh()), by: 'claude-agent-sdk', rest: { type: 'assistant', uuid: `u${count++}`, message: {} } },
    ],
  };
}

it('whatever an owner and its senders write, hot, cold, restored or forked', async () => {
  const { compare, inPart } = comparer();
  const common = ['ask', 'say', 'round', 'chat', 'chat', 'long', 'call', 'result', 'checkpoint'];
  const rare = [...Object.keys(ownerMoves()).filter((move) => !common.includes(move)), 'rewind', 'retract'];
  const beside = ['annotate', 'step', 'hand on', 'archive', 'send result'];
  const input = fc.constantFrom([], ['send'], ['send', 'ack'], ['send', 'send', 'serve', 'serve', 'ack one']);
  const plays = input.chain((more) => movesOf([...common, ...more], [...rare, ...beside], 60));
  const endings = fc.constantFrom(...times(5, () => 'hot'), 'forked', 'cold', 'restored');

  const shared = await deploy();
  const play = async (moves, options, ending) => {
    const isAlone = ending === 'cold' || ending === 'restored';
    const deployment = isAlone ? await deploy() : shared;
    const session = await deployment.baton.create();
    let lease = await session.acquire();
    const [owner, sent] = [ownerMoves(), []];
    const send = async (event) => sent.push((await session.send(event)).lastSeq);
    for (const [index, { do: move, n }] of moves.entries()) {
      const events = owner[move]?.(n) ?? [];
      if (events.length > 0) await lease.append(events);
      else if (move === 'send') await send(user(`sent${index}`));
      else if (move === 'send result') await send(owner['result block'](n));
      else if (move === 'ack' || move === 'ack one' || move === 'serve') {
        if (move === 'serve') await send(user(`sent${index}`));
        const ack = sent.splice(0, move === 'ack' ? sent.length : 1).at(-1);
        await lease.append(owner.chat(n % 2 ? n : 0).slice(1), { ack });
      } else if (move === 'annotate') {
        const { id } = await session.annotate({ seq: 1, text: `note ${index}`, author: 'ann' });
        if (n % 2) await session.resolveAnnotation(id, { by: 'bob' });
      } else if (move === 'step') {
        await new Promise<void>((begun) => {
          const fn = () => (n % 2 ? new Promise(() => begun()) : begun());
          lease.step(`step${index}`, fn).catch(() => undefined);
        });
        await lease.append(filler(1));
      } else if (move === 'hand on') {
        await lease.append({ type: 'in_flight_end', reason: 'interrupted' });
        await lease.handoff({ to: { actor: `actor${index}` } });
        lease = await session.acquire({ actor: `actor${index}` });
      } else if (move === 'archive') await work(deployment.baton, ['archiver']);
      if (move !== 'step' && n % 8 === 0) await compare(session, options.slice(n % 4, (n % 4) + 2));
    }
    await lease.release();
    if (!isAlone) return compare(ending === 'forked' ? await session.fork() : session, options);
    const spansOf = async (baton) => {
      const { timelineSpans, annotationSpans, callSpans, openCalls } = await recordOf(baton, session.id);
      return { timelineSpans, annotationSpans, callSpans, openCalls };
    };
    const before = await spansOf(deployment.baton);
    const baton = await at(ending, deployment);
    await compare(baton.session(session.id), options);
    if (ending === 'restored') expect(await spansOf(baton)).toEqual(before);
    await Promise.all([baton.close(), deployment.baton.close()]);
  };
  const numRuns = slowTests ? 200 : 12;
  await fc.assert(fc.asyncProperty(plays, someOptions, endings, play), { numRuns, seed: SEED, endOnFailure: true });
  expect(inPart.messages).toBeGreaterThan(3 * numRuns);
  expect(inPart.recovery).toBeGreaterThan(0);
}, 900_000);

const chat = (count: number) => times(count, () => [user('q'), says('a')]);
const checkpoint = { type: 'checkpoint', promptIndex: 0 };
const rewound = { type: 'rewound', toPromptIndex: 0 };
const interrupted = { type: 'in_flight_end', reason: 'interrupted' };
const EACH_FORMAT = ['anthropic', 'openai', 'ai-sdk', 'ai-sdk-ui'].map((format) => ({ format, last: 4 }));

it.each([
  ['an id that was used long ago', [calls('a'), result('a'), ...chat(200), calls('a'), result('a')]],
  ['an id that an earlier call was renamed to', [calls('a'), calls('a'), ...chat(200), calls('a_2'), result('a_2')]],
  ['a repeated message id', [{ ...user('q'), messageId: 'm' }, ...chat(200), { ...user('q'), messageId: 'm' }]],
  ['a tool that runs long after its response', [calls('a'), ...chat(200), use('a'), result('a')]],
  ['a rewind to long ago', [...chat(3), checkpoint, ...chat(200), rewound, ...chat(1)]],
  ['a retraction of more than was read', [...chat(200), { type: 'retracted', inputs: 150 }]],
  [
    'a result that is rewound away',
    [...chat(200), calls('a'), checkpoint, result('a'), ...chat(200), rewound, ...chat(200)],
  ],
  [
    'a retracted result that comes again',
    [calls('a'), result('a'), { type: 'retracted', count: 1 }, ...chat(300), result('a')],
  ],
  [
    'a result that goes to an earlier call of its id',
    [
      { type: 'compaction', messages: [{ role: 'assistant', content: calls('a').content }] },
      calls('a'),
      result('a'),
      ...chat(200),
    ],
  ],
  ['a run that ended twice', [checkpoint, { type: 'in_flight_start' }, interrupted, rewound, interrupted]],
])('with %s', async (_, events) => {
  const { baton } = await deploy();
  await comparer().compare(await baton.create({ events: [...chat(100), ...events] }), EACH_FORMAT);
});

it.each(['the first', 'none'])(
  'with input that has waited since long ago, of which %s is acknowledged',
  async (which) => {
    const { baton } = await deploy();
    const session = await baton.create();
    const { lastSeq: first } = await session.send(user('first'));
    await session.send(user('second'));
    const lease = await session.acquire();
    await lease.append(chat(200), { ack: which === 'none' ? 0 : first });
    await comparer().compare(session, EACH_FORMAT);
  },
);

it('with queued input and a compaction, after the last turn', async () => {
  const { session, server } = await withAgent(() => says('reply'));
  await session.turns.request(user('go'));
  await server.close();
  await session.append({ type: 'compaction', messages: [{ role: 'user', content: 'summary' }] });
  await session.send(user('queued'));
  await session.append(says('logged after it'));
  await comparer().compare(session, EACH_FORMAT);
});

it.each([
  ['', []],
  [' and a rewind to the start', [{ type: 'rewound', toPromptIndex: -1 }]],
])('with input that gets its turn after a compaction%s', async (_, more) => {
  const { baton } = await deploy();
  const session = await baton.create({ ...POOL, events: chat(400) });
  const { lastSeq } = await session.send({ ...user('queued'), messageId: 'm' });
  await session.append([
    ...chat(200),
    { type: 'compaction', messages: [{ role: 'user', content: 'summary' }] },
    ...more,
  ]);
  baton.agent(POOL, () => says('reply'));
  await session.turns.wait(lastSeq);
  const { compare } = comparer();
  await compare(session, [{}, ...EACH_FORMAT]);
  for (let n = 0; n < 20; n++) await session.turns.request(user('next'));
  await session.turns.request({ ...user('with its id'), messageId: 'm' });
  await compare(session, EACH_FORMAT);
});

it.each(['alone', 'before one that was stopped'])('with input that waits long for its turn, %s', async (how) => {
  const { baton } = await deploy();
  const session = await baton.create({ ...POOL, events: chat(100) });
  const { lastSeq: first } = await session.send(user('first'));
  if (how !== 'alone') await session.turns.stop({ turn: (await session.send(user('stopped'))).lastSeq });
  await session.append(chat(100));
  baton.agent(POOL, () => says('reply'));
  await session.turns.wait(first);
  await session.turns.request(user('next'));
  await comparer().compare(session, [...EACH_FORMAT, { last: 8 }]);
});

it('with a record that format 1 made, which has no spans of what came before', async () => {
  const server = await startStandalone();
  const { baton } = await deploy({ redis: server.url });
  const session = await baton.create({ id: 's', events: [checkpoint, calls('a'), ...chat(200)] });
  await session.annotate({ seq: 1, text: 'note', author: 'ann' });
  const { record } = Baton.runtimeOf(baton).store.keys.session('default', 's');
  expect(await server.client().hdel(record, 'hasSpans', 'timelineSpans', 'annotationSpans', 'openCalls')).toBe(4);
  await session.append([{ ...checkpoint, promptIndex: 1 }, calls('b')]);
  await comparer().compare(session, EACH_FORMAT);
});

/** Does what its input's script says, and at one point of it compares the last messages with those of a whole fold. */
function scriptedAgent(differences: unknown[]) {
  const broken = new Set<string>();
  const call = (id: string) => ({ type: 'tool_use', id, name: 'run', input: {} });
  return async (turn) => {
    const { content: name, script = [], options = [], lookAt } = turn.input;
    const failOnce = (id: string) => {
      if (broken.has(`${turn.session.id} ${id}`)) return 'mended';
      broken.add(`${turn.session.id} ${id}`);
      throw new Error('broken');
    };
    const look = async () => {
      const read = () => Promise.all(options.map((each) => turn.messages(each)));
      const inPart = await read();
      // From here on the turn has the whole fold.
      await turn.messages();
      const whole = await read();
      if (JSON.stringify(inPart) !== JSON.stringify(whole)) differences.push({ options, inPart, whole });
    };
    for (const [index, step] of [...script, 'end'].entries()) {
      const key = `${name}_${index}`;
      if (index === lookAt % (script.length + 1)) await look();
      if (step === 'say') await turn.model(key, ({ stream }) => stream('delta') ?? `said ${key}`);
      else if (step === 'long') await turn.append(key, filler(200));
      else if (step === 'throw') failOnce(key);
      else if (step === 'waitFor') await turn.waitFor(key, { type: 'user_input', match: { more: true } });
      else if (step === 'compact')
        await turn.append(key, { type: 'compaction', messages: [{ role: 'user', content: key }] });
      else if (step === 'checkpoint')
        await turn.append(key, { type: 'checkpoint', promptIndex: 1_000 * (index + 1) + turn.id });
      else if (step === 'retract') await turn.append(key, { type: 'retracted', count: 2 });
      else if (step === 'step') await turn.step(key, () => 1);
      else if (step !== 'end') {
        const id = step === 'same id' || step === 'tool alone' ? 'again' : key;
        if (step !== 'tool alone')
          await turn.model(`plan ${key}`, () => ({ type: 'llm_response', content: [call(id)] }));
        const approval = step === 'approval' ? 'May I?' : undefined;
        const fn = () => (step === 'flaky' ? failOnce(key) : 'done');
        if (step !== 'leave') await turn.tool(key, call(id), fn, { approval });
      }
    }
    return says(`reply to ${name}`);
  };
}

it('whatever turns do, for the session and for each turn', async () => {
  const { compare, inPart } = comparer();
  const { baton } = await deploy();
  const differences = [];
  baton.agent({ ...POOL, ...QUICK }, scriptedAgent(differences));
  const steps = [
    'approval',
    'flaky',
    'waitFor',
    'compact',
    'checkpoint',
    'retract',
    'throw',
    'step',
    'leave',
    'same id',
    'tool alone',
  ];
  const scripts = fc.subarray(steps, { maxLength: 4 }).chain((some) =>
    fc.array(fc.array(fc.constantFrom('say', 'tool', 'long', ...some), { maxLength: 3 }), {
      minLength: 12,
      maxLength: 12,
    }),
  );
  const moves = movesOf(
    ['send', 'send', 'send two', 'go on', 'go on', 'retry'],
    ['stop', 'stop last', 'checkpoint', 'rewind', 'retract', 'chat'],
    30,
  );

  const play = async (played, allScripts, options) => {
    const session = await baton.create(POOL);
    const owner = ownerMoves();
    const quiet = () =>
      until(async () => {
        const info = await session.info();
        return !info.holder && (info.turn ? info.turn.status === 'waiting' : !info.pendingInput) && info;
      });
    for (const [index, { do: move, n }] of played.entries()) {
      const { question, turn } = await quiet();
      const input = (name: string, at: number) => ({
        ...user(name),
        script: allScripts[at % 12],
        options: options.slice(at % 4, (at % 4) + 2),
        lookAt: at >> 4,
      });
      if (n % 3 === 0) await compare(session, options.slice(n % 4, (n % 4) + 2));
      if (move === 'send') await session.send(input(`input${index}`, n));
      else if (move === 'send two') await session.send([input(`input${index}`, n), input(`second${index}`, n >> 1)]);
      else if (move === 'go on' && question) await session.answer(question.id, n % 4 ? 'approve' : 'deny');
      else if (move === 'go on') await session.send({ ...user(`more${index}`), more: true });
      else if (move === 'stop') await session.turns.stop();
      else if (move === 'stop last' || move === 'retry') {
        const turns = await collect(session.turns.list());
        const failed = turns.findLast(({ status }) => status === 'failed');
        if (move === 'stop last') await session.turns.stop({ turn: turns.at(-1)?.id });
        else if (failed) await session.turns.retry(failed.id);
      } else if (!turn) await session.append(owner[move](n));
    }
    await quiet();
    await compare(session, options);
    await session.cancel();
    expect(differences.splice(0)).toEqual([]);
  };
  const numRuns = slowTests ? 40 : 2;
  await fc.assert(fc.asyncProperty(moves, scripts, someOptions, play), { numRuns, seed: SEED, endOnFailure: true });
  expect(inPart.messages).toBeGreaterThan(numRuns);
}, 900_000);
