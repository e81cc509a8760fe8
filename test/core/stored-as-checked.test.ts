import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { Baton } from '../../src/api/baton.js';
import { restore, workOnce } from '../../workers/index.js';
import { collect, deploy, eventsOf } from '../support/deployment.js';
import { startStandalone } from '../support/servers.js';
import { input, refusal } from './shorthand.js';

test('a field that JSON would leave out does not pass the check', async () => {
  const session = await (await deploy()).baton.create();
  class Input {
    type = 'user_input';
    get content() {
      return 'hi';
    }
  }
  const hidden = Object.defineProperty({ type: 'user_input' }, 'content', { value: 'hi' });
  for (const event of [new Input(), hidden]) {
    expect(await refusal(session.send(event))).toMatchObject({ code: 'INVALID_INPUT', path: 'event.content' });
  }
});

test('a getter is read once, and a change after the call reaches nothing', async () => {
  const session = await (await deploy()).baton.create();
  const lease = await session.acquire();
  let reads = 0;
  await lease.append({
    type: 'user_input',
    get content() {
      return reads++ === 0 ? 'hi' : 5;
    },
  });
  const event = input('planned');
  const written = lease.plan.write({ markdown: '# Plan' }, { events: event });
  event.type = 'baton.held';
  await written;
  await lease.append(JSON.parse('{"type":"note","__proto__":{"a":1}}'));
  expect(JSON.stringify(await eventsOf(session))).toBe(
    '[{"type":"user_input","content":"hi"},{"type":"user_input","content":"planned"},{"type":"note","__proto__":{"a":1}}]',
  );
});

test('a log with an event that lacks a field restores, and one that cannot be replayed stops no other', async () => {
  const node = await startStandalone();
  const { baton } = await deploy({ redis: node.url });
  const { store } = Baton.runtimeOf(baton);
  const stored = {
    lacking: '{"type":"user_input"}',
    thrown: '{"type":"baton.steps_undone"}',
    refused: '{"type":"baton.acked"}',
  };
  for (const [id, events] of Object.entries(stored)) {
    await baton.create({ id });
    await store.run('write', store.keys.session('default', id), {}, { batch: { count: 1, events, effects: [] } });
  }
  await workOnce(baton);
  await node.client().flushall();
  const { complete, damaged } = await restore(baton, { skipDamaged: true });
  expect([complete, damaged.map(({ folder }) => /\/(\w+)\./.exec(folder)[1]).sort()]).toEqual([
    true,
    ['refused', 'thrown'],
  ]);
  expect(await eventsOf(baton.session('lacking'))).toEqual([{ type: 'user_input' }]);
});

test('redaction replaces text, and nothing that Baton goes by', async () => {
  const { baton } = await deploy({
    redact: { patterns: [{ kind: 'x', pattern: /T-\d+|[0-9a-f]{64}|created|cancelled|succeeded/ }] },
  });
  const lifecycle = { name: 'T-0', initial: 'T-1', states: { 'T-1': ['T-2'], 'T-2': ['T-1'] } };
  const session = await baton.create({ lifecycle, actor: 'T-3', metadata: { secret: 'T-9' } });
  const lease = await session.acquire({ actor: 'T-3' });
  await lease.transition('T-2', { data: 'T-9' });
  const { id } = await lease.ask({ prompt: 'T-9?', choices: ['T-4', 'T-5'] });
  await session.answer(id, 'T-5');
  await lease.append(['T-6', 'T-7'].map((id) => ({ type: 'tool_use', id, input: { id: 'T-9' } })));
  await lease.append([{ type: 'file_snapshot', files: [{ path: 'T-8', action: 'created', after: 'T-9' }] }]);
  await lease.append({ type: 'llm_response', content: [{ type: 'other', id: { text: 'T-9' } }] });
  await lease.append({ type: 'in_flight_end', reason: 'cancelled' });
  const attachment = await lease.attach('T-9');
  const child = await lease.spawn({ name: 'T-10' });
  await (await child.acquire()).report({
    narrative: 'T-9',
    deliverables: [{ kind: 'attachment', sha256: attachment.sha256 }],
  });

  expect(await session.info()).toMatchObject({ state: 'T-2', currentActor: 'T-3', summary: { outcome: 'aborted' } });
  expect((await collect(lease.inbox()))[0].event.answer).toBe('T-5');
  expect(await eventsOf(session)).toMatchObject([
    { id: 'T-6' },
    { id: 'T-7' },
    { files: [{ path: 'T-8', action: 'created' }] },
    {},
    {},
  ]);
  expect(String(await collect(session.readAttachment(attachment)))).toBe('[REDACTED:x]');
  expect(await child.report()).toMatchObject({ outcome: 'succeeded', deliverables: [{ sha256: attachment.sha256 }] });
  expect(JSON.stringify(await collect(session.read()))).not.toContain('T-9');
});

test('what is far too large is refused, in a process that could not hold a copy of it', async () => {
  const { redis, archive, namespace } = await deploy();
  const program = `
    import { connect } from 'agent-baton';
    const baton = await connect(${JSON.stringify({ redis, archive, namespace, redact: true })});
    const lease = await (await baton.create()).acquire();
    const text = 'a'.repeat(200 * 2 ** 20);
    for (const call of [
      () => lease.append({ type: 'x', text }),
      () => lease.set('x', text),
      () => lease.step('x', () => text),
      () => lease.ask({ prompt: 'x', data: text }),
      () => baton.create({ metadata: { text } }),
      () => lease.record({ text }, () => 1),
      () => lease.spawn({ name: 'x', input: { type: 'user_input', content: text } }),
      () => lease.session.timers.set('x', { type: 'x', text }, { afterMs: 1 }),
    ]) console.log(await call().catch(({ code }) => code));
    const calls = [
      (turn) => turn.model('x', () => ({ text })),
      (turn) => turn.tool('x', { name: 'x', input: text }, () => 1),
      (turn) => turn.ask('x', { prompt: 'x', data: text }),
      (turn) => turn.waitFor('x', { type: 'x', match: { text } }),
      (turn) => turn.delegate('x', { input: { type: 'x', text } }),
      () => ({ type: 'llm_response', content: text }),
    ];
    baton.agent({ pool: 'p' }, (turn) => calls[turn.input.at](turn));
    const { turns } = await baton.create({ pool: 'p' });
    for (const at of calls.keys()) console.log((await turns.request({ type: 'x', at })).error.code);
    await baton.close();`;
  const { stdout } = await promisify(execFile)(process.execPath, [
    '--max-old-space-size=128',
    '--input-type=module',
    '-e',
    program,
  ]);
  expect(stdout).toBe('TOO_LARGE\n'.repeat(14));
});
