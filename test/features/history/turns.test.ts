// What those who read a session see of its turns.
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Conversation } from '../../../src/transcript/messages.js';
import { collect, deploy } from '../../support/deployment.js';
import { slowTests } from '../../support/servers.js';
import { until } from '../../support/until.js';
import { gate, input, ofType, POOL, QUICK, questionsOf, says, settled, withAgent } from '../turns/support.js';

const call = (id: string) => ({ type: 'tool_use', id, name: `tool_${id}`, input: {} });
const messagesOf = async (reader) => (await reader.messages()).messages;
const blocksOf = (messages, type: string) =>
  messages.flatMap(({ content }) => (Array.isArray(content) ? content.filter((block) => block.type === type) : []));
const resultsOf = async (session) =>
  Object.fromEntries(
    blocksOf(await messagesOf(session), 'tool_result').map((each) => [each.tool_use_id, each.content]),
  );
const auditedCalls = async (session) => (await collect(session.audit())).filter(({ kind }) => kind === 'tool_call');
const exported = async (session, format: string) => (await collect(session.export(format))).join('');
const has = (text: string) => expect.stringContaining(text);

describe("a turn's calls", () => {
  it('read as waiting, denied, cut off and not run', async () => {
    const held = gate();
    const { session } = await withAgent(async (turn) => {
      await turn.model('plan', () => says(['denied', 'cut', 'never'].map(call)));
      await turn.tool('denied', call('denied'), () => 1, { approval: 'May I?' });
      await turn.tool('cut', call('cut'), held.pass);
      await turn.tool('never', call('never'), () => 1);
    });
    await session.send(input('go'));
    const [question] = await questionsOf(session);
    expect(await resultsOf(session)).toEqual({
      denied: has('waiting for approval'),
      cut: has('no result yet'),
      never: has('no result yet'),
    });
    expect((await session.recovery()).calls[0]).toMatchObject({ id: 'denied', started: false, waiting: true });
    expect((await auditedCalls(session)).map(({ state }) => state)).toEqual(['waiting', 'pending', 'pending']);

    await session.answer(question.id, 'deny');
    await held.entered();
    expect(await session.recovery()).toMatchObject({
      calls: [
        { id: 'cut', started: true },
        { id: 'never', started: false },
      ],
      steps: [{ key: 'cut', turn: 2 }],
    });

    await session.turns.stop();
    const results = { denied: has('a person denied it'), cut: has('may have run'), never: has('was not run') };
    expect(await resultsOf(session)).toEqual(results);
    expect(await resultsOf(await (await session.fork()).fork())).toEqual(results);
    expect((await auditedCalls(session)).map(({ state }) => state)).toEqual(['denied', 'interrupted', 'not_run']);
    for (const format of ['text', 'markdown', 'html']) {
      expect((await exported(session, format)).replaceAll('\\', '')).toMatch(
        /Turn 2 started.*Waiting for approval.*Denied: tool_denied.*tool_cut may have run.*Not run.*tool_never.*Turn 2 stopped/s,
      );
    }
    held.open();
  });

  it('are parts of one UI message, which is the same for the turn and for the session', async () => {
    const format = 'ai-sdk-ui';
    let seen;
    const { session } = await withAgent(async (turn) => {
      await turn.model('plan', () => says([call('a')]));
      await turn.tool('a', call('a'), () => ({ sent: 1 }), { approval: 'May I?' });
      const reply = await turn.model('reply', () => says('Done.'));
      seen = (await turn.messages({ format })).messages;
      return reply;
    });
    const { lastSeq } = await session.send(input('go'));
    const [{ id }] = await questionsOf(session);
    const shown = async () => (await session.messages({ format })).messages;
    const reply = (...parts) => [{ id: `input-${lastSeq}` }, { id: `reply-${lastSeq}`, parts: [{}, ...parts] }];
    expect(await shown()).toMatchObject(reply({ type: 'tool-tool_a', state: 'approval-requested', approval: { id } }));

    await session.answer(id, 'approve');
    await session.turns.wait(lastSeq);
    const done = { state: 'output-available', output: { sent: 1 } };
    expect(await shown()).toMatchObject(reply({ ...done, approval: { id, approved: true } }, {}, { text: 'Done.' }));
    expect(seen).toMatchObject(reply(done, {}, { text: 'Done.' }));
  });

  it('may have run when a plain step followed, since that step may have made them', async () => {
    const { session } = await withAgent(async (turn) => {
      await turn.model('plan', () => says([call('a')]));
      await turn.step('pay', () => 1);
    });
    await session.turns.request(input('go'));
    expect(await resultsOf(session)).toEqual({ a: has('may have run') });
  });

  it('have the result of the retry, and the audit has both runs', async () => {
    let broken = true;
    const { session } = await withAgent(async (turn) => {
      await turn.model('plan', () => says([call('a')]));
      await turn.tool('a', call('a'), () => (broken ? Promise.reject(new Error('declined')) : 'paid'));
      return says(JSON.stringify(await resultsOf(turn)));
    });
    const failed = await session.turns.request(input('go'));
    broken = false;
    const { reply } = await session.turns.wait((await session.turns.retry(failed.turn)).turn);
    expect(reply).toEqual([says('{"a":"paid"}')]);
    expect(blocksOf(await messagesOf(session), 'tool_result')).toMatchObject([{ content: 'paid', is_error: false }]);
    expect((await auditedCalls(session)).map(({ output }) => output)).toEqual(['declined', 'paid']);
  });
});

it("recovery() knows a step that began before the turn's compaction", async () => {
  const held = gate();
  const { session } = await withAgent(async (turn) => {
    const paying = turn.step('pay', held.pass);
    await turn.append('shorten', { type: 'compaction', messages: [{ role: 'user', content: 'summary' }] });
    await paying;
  });
  await session.send(input('go'));
  await until(async () => (await session.info()).summary.compactionCount === 1);
  expect((await session.recovery()).steps).toMatchObject([{ key: 'pay', turn: 2 }]);
  held.open();
});

it('deltas and bookkeeping are in no export, and are searched only by type', async () => {
  const { session } = await withAgent((turn) =>
    turn.model('the-key', ({ stream }) => {
      stream('a fragment');
      return says('whole');
    }),
  );
  await session.turns.request(input('go'));
  for (const format of ['text', 'markdown', 'html', 'json', 'jsonl']) {
    const text = await exported(session, format);
    expect([text.includes('fragment'), text.includes('completed')], format).toEqual([false, true]);
  }
  expect(await collect(session.search({ regex: 'fragment|the-key' }))).toEqual([]);
  expect(await collect(session.search({ text: 'fragment', types: ['baton.delta'] }))).toHaveLength(1);
});

const action = fc.constantFrom('say', 'tool', 'approval', 'flaky', 'waitFor', 'compact', 'checkpoint', 'throw');
const send = fc.record({ do: fc.constant('send'), script: fc.array(action, { maxLength: 4 }) });
const other = fc.record({
  do: fc.constantFrom(
    'approve',
    'approve',
    'deny',
    'more',
    'stop',
    'stop last',
    'retry',
    'checkpoint',
    'rewind',
    'retract',
  ),
});

/** Does what its input's script says, and notes each view of the messages that a replay does not repeat. */
function scriptedAgent(views: Map<string, unknown>, changed: string[]) {
  const broken = new Set<string>();
  return async (turn) => {
    const { content: name, script = [] } = turn.input;
    const look = async (point: string) => {
      const [key, messages] = [`${turn.session.id} ${turn.id} ${point}`, await messagesOf(turn)];
      if (views.has(key) && JSON.stringify(views.get(key)) !== JSON.stringify(messages)) changed.push(key);
      views.set(key, messages);
    };
    const failOnce = (id: string) => {
      if (broken.has(`${turn.session.id} ${id}`)) return 'mended';
      broken.add(`${turn.session.id} ${id}`);
      throw new Error('broken');
    };
    await look('start');
    for (const [index, step] of script.entries()) {
      const key = `${name}_${index}`;
      if (step === 'say') await turn.model(key, () => `said ${key}`);
      else if (step === 'throw') failOnce(key);
      else if (step === 'waitFor') await turn.waitFor(key, { type: 'user_input', match: { more: true } });
      else if (step === 'compact')
        await turn.append(key, { type: 'compaction', messages: [{ role: 'user', content: `summary ${key}` }] });
      else if (step === 'checkpoint')
        await turn.append(key, { type: 'checkpoint', promptIndex: 1_000 * (index + 1) + turn.id });
      else {
        await turn.model(`plan ${key}`, () => says([call(key), call(`${key}_next`)]));
        const approval = step === 'approval' ? 'May I?' : undefined;
        await turn.tool(key, call(key), () => (step === 'flaky' ? failOnce(key) : 'done'), { approval });
        await turn.tool(`${key}_next`, call(`${key}_next`), () => 'done');
      }
    }
    await look('end');
    return says(`reply to ${name}`);
  };
}

/** Resolves when no host has anything to do. */
const quiet = (session) =>
  until(() =>
    session
      .info()
      .then((info) => !info.holder && (info.turn ? info.turn.status === 'waiting' : !info.pendingInput) && info),
  );

async function checkViews(session, views: Map<string, unknown[]>, seen: Set<number>) {
  const { turn } = await quiet(session);
  const [messages, turns, copy] = await Promise.all([
    messagesOf(session),
    collect(session.turns.list()),
    session.fork(),
  ]);
  const whole = new Conversation({ partial: false });
  for await (const record of session.read()) whole.add(record);
  expect(messages, 'read from the last compaction').toEqual(whole.messages().messages);
  const text = JSON.stringify(messages);
  const ids = [...blocksOf(messages, 'tool_use').map(({ id }) => id), ...(text.match(/"(input|more)\d+"/g) ?? [])];
  expect(ids, 'each input and call once').toEqual([...new Set(ids)]);
  // Nothing is cut off here, but a retraction may take a call's result away.
  if ((await ofType(session, 'retracted')).length === 0) expect(text).not.toContain('may have run');

  const viewOf = ({ id }, point: string) => views.get(`${session.id} ${id} ${point}`);
  if (!turn) expect(await messagesOf(copy), 'a fork').toEqual(messages);
  else if (!turns.find(({ id }) => id === turn.id).retryOf)
    expect(await messagesOf(copy), 'a fork beside an open turn').toEqual(viewOf(turn, 'start').slice(0, -1));

  const ended = turns.filter(({ id, endedAt }) => endedAt && !seen.has(id));
  for (const { id } of ended) seen.add(id);
  const last = turns.at(-1);
  if (
    !turn &&
    ended.includes(last) &&
    last.status === 'completed' &&
    !last.retryOf &&
    viewOf(last, 'end').at(-1).role === 'user'
  )
    expect(messages.slice(0, -1), "the turn's own view").toEqual(viewOf(last, 'end'));
}

it('a fork, a turn and the session agree on the messages, whatever is queued, stopped, retried, compacted or rewound', async () => {
  const { baton } = await deploy();
  const [views, changed] = [new Map(), []];
  baton.agent({ ...POOL, ...QUICK }, scriptedAgent(views, changed));
  const play = async (moves) => {
    const session = await baton.create(POOL);
    const [checkpoints, seen] = [[], new Set<number>()];
    for (const [index, move] of moves.entries()) {
      const { question, turn } = await quiet(session);
      const turns = await collect(session.turns.list());
      const failed = turns.findLast(({ status }) => status === 'failed');
      if (move.do === 'send') await session.send({ ...input(`input${index}`), script: move.script });
      else if (move.do === 'more') await session.send({ ...input(`more${index}`), more: true });
      else if (move.do === 'approve' || move.do === 'deny') await (question && session.answer(question.id, move.do));
      else if (move.do === 'stop') await session.turns.stop();
      else if (move.do === 'stop last') await session.turns.stop({ turn: turns.at(-1)?.id });
      else if (move.do === 'retry') await (failed && session.turns.retry(failed.id));
      else if (!turn) {
        const lease = await session.acquire();
        const before = await messagesOf(session);
        if (move.do === 'checkpoint') checkpoints.push({ ...(await lease.checkpoint()), before });
        else if (move.do === 'retract') await lease.append({ type: 'retracted', count: 2 });
        else if (checkpoints.length > 0) {
          const { index: to, before: then } = checkpoints.at(-1);
          expect(await messagesOf(await session.fork({ at: { checkpoint: to } })), 'a fork at a checkpoint').toEqual(
            then,
          );
          await lease.rewind({ to });
          expect(await messagesOf(session), 'a rewind').toEqual(then);
        }
        await lease.release();
      }
      await checkViews(session, views, seen);
    }
    await session.cancel();
    await settled(session);
    await checkViews(session, views, seen);
    expect(changed.splice(0), 'views that a replay changed').toEqual([]);
  };
  const moves = fc.array(fc.oneof({ arbitrary: send, weight: 2 }, { arbitrary: other, weight: 3 }), {
    minLength: 12,
    maxLength: 16,
  });
  await fc.assert(fc.asyncProperty(moves, play), {
    numRuns: slowTests ? 100 : 8,
    examples: [
      [[{ do: 'send', script: ['compact', 'waitFor', 'waitFor'] }, { do: 'send', script: [] }, { do: 'more' }]],
    ],
    seed: 14,
    endOnFailure: true,
  });
}, 300_000);
