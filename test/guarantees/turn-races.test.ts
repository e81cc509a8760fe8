// Senders, stops, answers, timers, retries and drains race on a few sessions. The log and a ledger must then agree.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { startWorkers } from '../../workers/index.js';
import { input, POOL, says, settled } from '../features/turns/support.js';
import { collect, deploy } from '../support/deployment.js';
import { slowTests, startCluster, startSentinel } from '../support/servers.js';
import { until } from '../support/until.js';

function randomFrom(seed: number) {
  let state = seed;
  return (below: number) => {
    state = (state * 48_271) % 2_147_483_647;
    return state % below;
  };
}

const refused = (error) => {
  if (error.code !== 'SESSION_BUSY' && error.code !== 'INVALID_TRANSITION') throw error;
};

/** Each session's callers make at least `moves` moves, and go on until `disturb` has ended. */
async function race({ baton, join }, moves: number, disturb: () => Promise<unknown> = async () => {}) {
  const paid = [];
  const failedOnce = new Set();
  const handler = async (turn) => {
    const { content } = turn.input;
    if (turn.input.type !== 'user_input') return says('other');
    await turn.model('plan', ({ stream }) => stream('.') ?? says(content));
    const [answer] = await Promise.all([
      turn.ask('ok', { prompt: content, timeoutMs: 20 }),
      turn.waitFor('hook', { type: 'hook', timeoutMs: 10 }),
      turn.delegate('child', { pool: 'child', input: turn.input }),
    ]);
    await turn.tool('pay', { name: 'pay' }, ({ idempotencyKey }) => sleep(2, paid.push(idempotencyKey)));
    await turn.step('flaky', ({ idempotencyKey }) => {
      if (idempotencyKey < '8' && !failedOnce.has(idempotencyKey) && failedOnce.add(idempotencyKey)) throw new Error();
    });
    return says(answer ?? content);
  };
  const hosts = [await join(), await join()];
  const servers = hosts.map((host) => host.agent(POOL, handler));
  baton.agent({ pool: 'child' }, (turn) => says(turn.input.content));
  onTestFinished(startWorkers(await join(), { flushMs: 50, everyMs: 200 }).close);

  let over = false;
  const disturbed = disturb().finally(() => {
    over = true;
  });
  const drive = async (id: string, index: number) => {
    const session = await baton.create({ id, ...POOL });
    const sent = [];
    const caller = async (seed: number) => {
      const random = randomFrom(seed);
      const send = async (event, whenBusy) => sent.push((await session.send(event, { whenBusy })).lastSeq);
      const answer = async () => {
        for (const { id: question, prompt } of (await session.info()).questions) await session.answer(question, prompt);
      };
      const drain = async () => {
        const at = random(2);
        const old = servers[at];
        servers[at] = hosts[at].agent(POOL, handler);
        await old.close();
      };
      for (let move = 0; move < moves || !over; move++) {
        const text = input(`${seed} ${move}`);
        const earlier = sent.at(-1 - random(4));
        const choices = [
          () => send(text, 'reject'),
          () => send(text, random(3) ? 'reject' : 'queue'),
          () => send(text, 'interrupt'),
          () => send({ type: 'hook' }, 'queue'),
          () => session.turns.stop({ turn: random(2) ? earlier : undefined }),
          () => session.timers.set(`timer ${random(2)}`, { type: 'hook' }, { afterMs: random(20) }),
          async () => earlier && sent.push((await session.turns.retry(earlier)).turn),
          () => (random(4) ? answer() : session.cancel()),
          () => (random(4) ? answer() : drain()),
          answer,
          answer,
        ];
        await choices[random(choices.length)]().catch(refused);
        await sleep(random(40));
      }
    };
    await Promise.all([caller(2 * index + 1), caller(2 * index + 2)]);
    await until(async () => (await session.timers.list()).length === 0);
    sent.push((await session.send(input('undisturbed'))).lastSeq);
    const outcomes = [];
    for (const turn of sent) outcomes.push(await session.turns.wait(turn));
    await settled(session);
    return { session, sent, outcomes };
  };
  const sessions = await Promise.all(['a', 'b', 'c'].map(drive));
  await disturbed;

  for (const { session, sent, outcomes } of sessions) {
    const records = await collect(session.read());
    const ended = [];
    for (const { event } of records) {
      if (event.type === 'baton.turn_ended') ended.push(event.turn, ...(event.inputs ?? []));
      else if (event.turn && !event.late && event.type !== 'baton.turn_retried')
        expect(ended).not.toContain(event.turn);
    }
    const fired = records.filter(({ from }) => from?.timer).map(({ seq }) => seq);
    expect(ended.toSorted()).toEqual([...new Set([...sent, ...fired])].sort());
    const turns = await collect(session.turns.list());
    for (const { turn, status } of outcomes) expect(turns.find(({ id }) => id === turn).status).toBe(status);
    for (const { input: given, status, reply, error } of turns) {
      if (status === 'completed') expect(reply).toEqual([says(given.content ?? 'other')]);
      if (status === 'failed') expect(error.key).toBe('flaky');
    }
    expect(await session.info()).not.toHaveProperty('turn');
    expect((await session.tree()).children.filter(({ report }) => !report)).toEqual([]);
  }
  expect(new Set(paid).size).toBe(paid.length);
  expect(paid.length).toBeGreaterThan(0);
}

test('each input has one outcome, each answer its own question and each effect one run, whatever races', async () => {
  await race(await deploy(), slowTests ? 200 : 30);
}, 120_000);

const REPLICATED = { durability: 'replicated', timeoutMs: 40_000 } as const;

test.runIf(slowTests)("also through the death of a Sentinel's primary", { timeout: 120_000 }, async () => {
  const sentinel = await startSentinel();
  await race(await deploy({ redis: sentinel.url, ...REPLICATED }), 60, async () => {
    const old = await sentinel.master();
    await sleep(500);
    await old.kill();
    await until(async () => (await sentinel.master()) !== old);
  });
});

test.runIf(slowTests)("also through a failover of each of a Cluster's primaries", { timeout: 120_000 }, async () => {
  const cluster = await startCluster({ replicas: 1 });
  await race(await deploy({ redis: cluster.url, ...REPLICATED }), 60, async () => {
    for (const primary of await cluster.masters()) await cluster.failover(primary);
  });
});
