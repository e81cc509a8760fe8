import { expect, test } from 'vitest';
import { input, POOL, QUICK, questionsOf, says } from '../features/turns/support.js';
import { collect } from '../support/deployment.js';
import { failure, terminal } from './support.js';

async function agentTerminal(handler) {
  const opened = await terminal();
  opened.baton.agent({ ...POOL, ...QUICK }, handler);
  return { ...opened, session: await opened.baton.create({ id: 's', ...POOL }) };
}

test('send --wait prints the reply, answer picks none of several questions, and the turn can be read', async () => {
  const { run, begin, session } = await agentTerminal(async (turn) => {
    if (turn.attempt === 1) throw new Error('not \u001b[2Jyet');
    await Promise.all(
      ['a', 'b'].map((key) => turn.tool(key, { name: `pay_${key}` }, () => 1, { approval: `Pay ${key}?` })),
    );
    return says('paid');
  });
  const sending = await begin('send', 's', 'refund me', '--wait');
  await sending.sees(/Waiting for an answer to "Pay a\?".*"Pay b\?"/s);
  const [a, b] = await questionsOf(session, 2);
  const [unsure, busy, shown, waiting] = await Promise.all([
    run('answer', 's', 'approve'),
    run('send', 's', 'hello?', '--when-busy', 'reject'),
    run('show', 's'),
    run('ls', '--waiting'),
  ]);
  expect(unsure).toMatchObject(failure(2, `--question ${b.id}  Pay b?`));
  expect(busy).toMatchObject(failure(1, 'SESSION_BUSY'));
  expect(shown.stdout).toMatch(new RegExp(`${a.id}.*${b.id}.*Turn 2: waiting.*attempt 1 .*"Pay a\\?": waiting`, 's'));
  expect(waiting.stdout).toMatch(/Pay a\?.*Pay b\?/s);

  expect((await run('answer', 's', 'deny', '--question', b.id)).stdout).toBe('Answered "Pay b?" with deny.\n');
  await session.answer(a.id, 'approve');
  expect(await sending.done).toMatchObject({ code: 0, stdout: 'paid\n' });
  const [listed, one, audit, missing] = await Promise.all([
    run('turns', 's'),
    run('turns', 's', '2'),
    run('audit', 's'),
    run('turns', 's', '3'),
  ]);
  expect(listed.stdout).toMatch(/^ +TURN .*\n +2 +completed .* 1 +2 +refund me\n$/);
  expect(one.stdout).toMatch(/not \\u001b\[2Jyet.*answered deny.*b \(pay_b\): denied.*completed +paid/s);
  expect(audit.stdout).toMatch(/turn_started.*attempt_failed.*pay_b \(denied\).*pay_a \(ok\).*turn 2 completed/s);
  expect(missing).toMatchObject(failure(1, 'has no turn 3'));
});

test('a turn that fails or outlasts --timeout exits 1, and can be retried or stopped', async () => {
  let broken = true;
  const { run, session } = await agentTerminal(async (turn) => {
    if (broken) throw new Error('no credit');
    await turn.sleep('long', 3_600_000);
  });
  const failed = await run('send', 's', 'one', '--wait', '--json');
  expect(failed).toMatchObject({
    code: 1,
    json: { turn: 2, status: 'failed' },
    stderr: expect.stringContaining('no credit'),
  });
  broken = false;
  const { turn } = (await run('retry', 's', '--turn', '2', '--json')).json;
  const [late, ...wrong] = await Promise.all([
    run('send', 's', 'two', '--wait', '--timeout', '10ms'),
    run('send', 's', 'three', '--timeout', '1s'),
    run('send', 's', 'three', '--wait', '--timeout', '30d'),
    run('stop', 's', '--turn', '1'),
  ]);
  expect(late).toMatchObject(failure(1, 'TURN_UNFINISHED'));
  expect(wrong).toMatchObject([failure(2, '--wait'), failure(2, '--timeout'), failure(1, 'no turn 1')]);
  expect((await run('stop', 's', '--reason', 'enough')).stdout).toBe(`Stopped turn ${turn} of s.\n`);
  expect(await collect(session.turns.list())).toMatchObject([
    { status: 'failed' },
    { retryOf: 2, status: 'stopped', error: { message: 'enough' } },
    { input: input('two') },
  ]);
});

test('timers are set, listed and cleared, and a time needs its zone', async () => {
  const { run, baton } = await terminal();
  const session = await baton.create({ id: 's' });
  const results = await Promise.all([
    run('timers', 'set', 's', 'soon', 'any news?', '--after', '2h', '--pool', 'chat'),
    run('timers', 'set', 's', 'later', '--event', '{"type":"due"}', '--at', '2100-01-01T01:00:00+01:00'),
    run('timers', 'set', 's', 'x', 'hi', '--at', '2100-01-01T01:00:00'),
    run('timers', 'set', 's', 'x', 'hi'),
  ]);
  expect(results).toMatchObject([{ code: 0 }, { code: 0 }, failure(2, 'zone'), failure(2, '--after or --at')]);
  expect((await run('timers', 's')).stdout).toMatch(
    /soon .* chat +any news\?\nlater +2100-01-01T00:00:00Z +- +{"type":"due"}/,
  );
  expect((await run('timers', 'clear', 's', 'soon', '--json')).json).toEqual({ cleared: true });
  expect(await session.timers.list()).toMatchObject([{ name: 'later' }]);
});
