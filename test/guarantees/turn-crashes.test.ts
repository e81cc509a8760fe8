import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { crashAtEveryWrite } from '../../src/testing/index.js';
import { collect, deploy } from '../support/deployment.js';
import { forkFixture } from '../support/processes.js';
import { redisUrl, scratchFolder, slowTests } from '../support/servers.js';
import { until } from '../support/until.js';
import { callsIn, shippingAgent } from './shipping-agent.mjs';

const POOL = { pool: 'shop' };
const HOUR = 3_600_000;
const INPUT = { type: 'user_input', content: 'Replace order 7.' };
const EXPECTED = {
  status: 'completed',
  reply: [{ type: 'llm_response', content: 'refund done, ship done' }],
  refundKeys: 1,
  shipments: 1,
  stored: { llm_response: 2, tool_use: 2, tool_result: 2, 'baton.asked': 2, 'baton.turn_ended': 1 },
};

function newLedger() {
  const ledger = join(scratchFolder(), 'ledger');
  writeFileSync(ledger, '');
  return ledger;
}

async function outcomeOf(session, turn: number, ledger: string) {
  const { status, reply } = await session.turns.wait(turn, { timeoutMs: 30_000 });
  const calls = (name) => callsIn(ledger).filter((call) => call.name === name);
  // The handler runs at least three times, and one crash cuts off at most one attempt of a step.
  for (const name of ['model', 'refund']) expect(calls(name).length, name).toBeLessThanOrEqual(2);
  const types = (await collect<{ event }>(session.read())).map(({ event }) => event.type);
  return {
    status,
    reply,
    refundKeys: new Set(calls('refund').map(({ idempotencyKey }) => idempotencyKey)).size,
    shipments: calls('ship').length,
    stored: Object.fromEntries(
      Object.keys(EXPECTED.stored).map((type) => [type, types.filter((each) => each === type).length]),
    ),
  };
}

test('a turn with a model call, two parallel tools, two approvals and a sleep ends the same wherever its host dies', async () => {
  const { result, crashes } = await crashAtEveryWrite(
    async (fleet) => {
      const ledger = newLedger();
      const serve = (baton) => baton.agent(POOL, shippingAgent(ledger, HOUR));
      const session = await fleet.baton.create(POOL);
      const { lastSeq } = await session.send(INPUT);
      let server;
      await fleet.addHost((baton) => {
        server = serve(baton);
      });
      await fleet.advance(0);
      // Both answers come while no host runs, so that the tools run side by side.
      await server.close();
      for (const { id } of (await session.info()).questions) await session.answer(id, 'approve');
      await fleet.addHost(serve);
      await fleet.advance(HOUR);
      return outcomeOf(session, lastSeq, ledger);
    },
    { redis: redisUrl() },
  );
  expect(result).toEqual(EXPECTED);
  for (const when of ['before', 'after']) {
    for (const write of ['finished ("plan")', 'started ("ship")', 'finished ("ship")', 'finished ("refund")'])
      expect(crashes.join('\n')).toContain(`${when} it stored baton.turn_step_${write}`);
    expect(crashes).toContain(`${when} it stored the outcome`);
  }
}, 240_000);

test.runIf(slowTests)(
  'the same turn ends the same wherever a real process gets SIGKILL',
  async () => {
    const deaths: string[] = [];
    while (deaths.at(-1) !== 'after outcome') {
      const { baton, env } = await deploy();
      const ledger = newLedger();
      const session = await baton.create(POOL);
      const { lastSeq } = await session.send(INPUT);
      const args = [ledger, String(deaths.length + 1)];
      const host = forkFixture(new URL('shipping-host.mjs', import.meta.url), { env, args });
      const replaced = host.exited.then(() => baton.agent(POOL, shippingAgent(ledger, 100)));
      const open = async () => (await session.info()).questions;
      await until(async () => (await open()).length === 2, { timeoutMs: 60_000 });
      await Promise.all((await open()).map(({ id }) => session.answer(id, 'approve')));
      expect(await outcomeOf(session, lastSeq, ledger), `point ${args[1]}: ${host.output()}`).toEqual(EXPECTED);
      // The number of writes varies a little, so the last point may have been passed.
      await until(() => host.output(), { timeoutMs: 2_000 }).catch(() => host.stop());
      expect((await host.exited).signal).toBe('SIGKILL');
      deaths.push(host.output() || 'after outcome');
      await replaced;
      await baton.close();
    }
    expect(deaths.length).toBeGreaterThan(15);
    console.log(`Killed at ${deaths.length} points.`);
  },
  900_000,
);

test('wherever the host dies, an answer approves its own question and never the next', async () => {
  const { result } = await crashAtEveryWrite(
    async (fleet) => {
      const paid = new Map();
      await fleet.addHost((baton) =>
        baton.agent(POOL, async (turn) => {
          for (const amount of [5, 5_000]) {
            if ((await turn.ask(`approve ${amount}`, `Refund $${amount}?`)) !== 'approved') continue;
            await turn.step(`pay ${amount}`, ({ idempotencyKey }) => void paid.set(idempotencyKey, amount), {
              repeatable: true,
            });
          }
        }),
      );
      const session = await fleet.baton.create(POOL);
      await session.send(INPUT);
      await fleet.advance(0);
      const { id } = (await session.info()).question;
      await session.answer(id, 'approved');
      await fleet.advance(0);
      const again = await session.answer(id, 'approved').catch((error) => error.reason);
      await fleet.advance(0);
      return { paid: [...paid.values()], again, open: (await session.info()).questions.map(({ prompt }) => prompt) };
    },
    { redis: redisUrl() },
  );
  expect(result).toEqual({ paid: [5], again: 'question_not_open', open: ['Refund $5000?'] });
}, 120_000);
