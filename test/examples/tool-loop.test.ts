import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { deploy } from '../support/deployment.js';
import { forkFixture } from '../support/processes.js';
import { scratchFolder } from '../support/servers.js';
import { until } from '../support/until.js';
import { watchedAgent } from './tool-loop-host.mjs';

const REQUEST = { type: 'user_input', content: 'Please refund order 1042.' };

function countsIn(ledger) {
  const counts = { model: 0, look_up: 0, refund: 0 };
  for (const name of readFileSync(ledger, 'utf8').trim().split('\n')) counts[name]++;
  return counts;
}

async function settled(session) {
  await until(async () => {
    const { pendingInput, holder } = await session.info();
    return !pendingInput && holder === null;
  });
  return session.messages();
}

it('runs as its page says', async () => {
  const { env } = await deploy();
  const example = forkFixture(new URL('../../examples/tool-loop/main.mjs', import.meta.url), { env });
  expect(await example.exited).toMatchObject({ code: 0 });
  expect(example.output()).toContain('It is refunded.');
});

it('is killed at each point of its loop, and another host finishes without repeating a finished step', async () => {
  const { baton, env } = await deploy();
  const folder = scratchFolder();
  const request = async (pool) => {
    const session = await baton.create({ pool });
    await session.send(REQUEST);
    return session;
  };
  const points = [];
  baton.serve(
    { pool: 'undisturbed' },
    watchedAgent(join(folder, 'undisturbed'), (point) => points.push(point)),
  );
  const undisturbed = await settled(await request('undisturbed'));
  expect(points).toHaveLength(17);

  const sessions = [];
  for (const index of points.keys()) {
    const [pool, ledger] = [`pool-${index}`, join(folder, String(index))];
    sessions.push(await request(pool));
    const host = forkFixture(new URL('tool-loop-host.mjs', import.meta.url), {
      env: { ...env, DIE_AT: String(index), LEDGER: ledger },
    });
    expect(await host.exited, host.output()).toMatchObject({ signal: 'SIGKILL' });
    baton.serve({ pool }, watchedAgent(ledger));
  }

  for (const [index, point] of points.entries()) {
    const session = sessions[index];
    await until(async () => (await session.info()).ownerVersion > 0);
    const { messages, repairs } = await settled(session);
    // Only work that was cut off inside itself, and is safe to repeat, is done twice.
    expect(countsIn(join(folder, String(index))), point).toEqual({
      model: point === 'inside model' ? 3 : 2,
      look_up: point === 'inside look_up' ? 2 : 1,
      refund: point === 'entering refund' ? 0 : 1,
    });
    expect([messages.length, repairs], point).toEqual([4, []]);
    if (point.endsWith(' refund')) expect(JSON.stringify(messages[2])).toContain('It may have run.');
    else expect(messages, point).toEqual(undisturbed.messages);
  }
}, 180_000);

it("does not run a cancelled turn's calls in the next turn", async () => {
  const { baton } = await deploy();
  const ledger = join(scratchFolder(), 'ledger');
  const session = await baton.create({ pool: 'p' });
  await session.send(REQUEST);
  await session.append({ type: 'tool_use', id: 'left', name: 'refund', input: { order: 7 } });
  await session.cancel();
  await session.send(REQUEST);
  baton.serve({ pool: 'p' }, watchedAgent(ledger));
  const { messages } = await settled(session);
  expect(countsIn(ledger)).toEqual({ model: 2, look_up: 1, refund: 1 });
  expect(messages.at(-1).content).toEqual([{ type: 'text', text: 'It is refunded.' }]);
});
