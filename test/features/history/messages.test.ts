import { describe, expect, it } from 'vitest';
import { deploy } from '../../support/deployment.js';
import { at, calls, mortal, outline, result, says, stuck, TEMPERATURES, user } from './support.js';

const compaction = (text) => ({ type: 'compaction', messages: [{ role: 'user', content: text }] });

describe.each(TEMPERATURES)('a %s session', (temperature) => {
  it('gives valid messages in both forms, and leaves its log alone', async () => {
    const deployment = await deploy();
    const source = await deployment.baton.create({ id: 's' });
    await source.append([user('go \ud83d'), result('stray'), calls('a', 'b'), result('a')]);
    await source.send(user('hurry'));
    await source.append([result('b'), calls('a')]);
    const { lastSeq } = await source.info();

    const session = (await at(temperature, deployment, 's')).session('s');
    expect(await outline(session)).toEqual(['go \ufffd', '>a >b', '<a <b', 'hurry', '>a_2', '<a_2']);
    expect(await outline(session, { last: 1, uniqueIds: false })).toEqual(['>a', '<a']);
    expect((await outline(session, { unanswered: 'drop' })).at(-1)).toBe('hurry');
    const { messages, repairs } = await session.messages({ format: 'openai' });
    expect(messages.map(({ role }) => role).join(' ')).toBe('user assistant tool tool user assistant tool');
    expect(messages.at(-1).content).toMatch(/interrupted.*may have/);
    expect(repairs.map(({ kind }) => kind).sort()).toEqual(['result_added', 'result_dropped', 'text_mended']);
    expect(await session.info()).toMatchObject({ lastSeq, cold: temperature === 'cold' });
  });

  it('starts from the last compaction with messages, unless a rewind undoes it', async () => {
    const deployment = await deploy();
    const first = await (await deployment.baton.create({ id: 's' })).acquire();
    await first.append(user('old'));
    const { index } = await first.checkpoint();
    await first.append([says('long'), compaction('in short'), says('new'), { type: 'compaction' }]);
    await first.release();

    const session = (await at(temperature, deployment, 's')).session('s');
    expect(await outline(session)).toEqual(['in short', 'new']);
    await (await session.acquire()).rewind({ to: index });
    expect(await outline(session)).toEqual(['old']);
  });

  it('tells the next owner what was cut off, even from before a compaction', async () => {
    const deployment = await deploy();
    const { lease, die } = await mortal(await deployment.baton.create({ id: 's' }));
    const [deploying, asking] = [stuck(), stuck()];
    await lease.append({ type: 'in_flight_start', context: 'turn 1' });
    void lease.step('deploy', deploying.fn);
    void lease.record({ model: 'm' }, asking.fn);
    await Promise.all([deploying.begun, asking.begun]);
    await lease.append([compaction('in short'), calls('a', 'b', 'c'), result('a')]);
    await lease.append({ type: 'tool_call_start', id: 'b', name: 'run' });
    await die();

    const session = (await at(temperature, deployment, 's')).session('s');
    await session.acquire();
    expect(await session.recovery()).toMatchObject({
      run: { context: 'turn 1', interrupted: true },
      calls: [
        { id: 'b', started: true },
        { id: 'c', started: false },
      ],
      steps: [{ key: 'deploy' }],
    });
    expect(await outline(session)).toEqual(['in short', '>a >b >c', '<a <b <c']);
  });
});

it.each([
  ['with its reply', (lease, reply, ack) => lease.append(reply, { ack })],
  ['after its reply', (lease, reply, ack) => lease.append(reply).then(() => lease.ack(ack))],
])('puts input that had to wait after the turn that was acknowledged %s', async (_, finishTurn) => {
  const { baton } = await deploy();
  const session = await baton.create();
  await session.send(user('one'));
  const lease = await session.acquire();
  const seen = [];
  for await (const { seq, event } of lease.inbox()) {
    seen.push((await outline(session)).join(', '));
    if (event.content === 'one') await session.send(user('two'));
    await finishTurn(lease, says(`re ${event.content}`), seq);
  }
  expect(seen).toEqual(['one', 'one, re one, two']);
  expect(await outline(session)).toEqual(['one', 're one', 'two', 're two']);
});
