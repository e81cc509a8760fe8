import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { collect, deploy } from '../../support/deployment.js';
import { at, calls, outline, refusal, result, says, TEMPERATURES, textOf, user, work } from './support.js';

const found = async (hits) =>
  (await collect<{ session: string; type: string }>(hits)).map((h) => `${h.session} ${h.type}`);

describe.each(TEMPERATURES)('%s sessions', (temperature) => {
  it('are searched by text as it is typed, by pattern, by type and by filter', async () => {
    const deployment = await deploy();
    const { baton: writer } = deployment;
    await writer.create({ id: 'a', events: [user('Open the "Cafe\u0301" at C:\\bin'), says('café is open')] });
    const b = await writer.create({ id: 'b', events: [{ type: 'session_start', model: 'm' }, user('CAFÉ 42')] });
    await b.annotate({ seq: 2, text: 'check the bill', author: 'ann' });
    await writer.tenant('other').create({ id: 'c', events: [user('café')] });

    const baton = await at(temperature, deployment, 'a', 'b');
    expect(await collect(baton.session('a').search('"café" at c:\\'))).toMatchObject([
      { session: 'a', seq: 2, snippet: 'Open the "Café" at C:\\bin' },
    ]);
    expect(await found(baton.search('café'))).toEqual(['b user_input', 'a user_input', 'a llm_response']);
    expect(await found(baton.search({ text: 'café', limit: 1 }))).toEqual(['b user_input']);
    expect(await found(baton.search({ text: 'café', model: 'm' }))).toEqual(['b user_input']);
    expect(await found(baton.search({ text: 'café', types: ['llm_response'] }))).toEqual(['a llm_response']);
    expect(await found(baton.search({ text: 'café', caseSensitive: true }))).toEqual(['a llm_response']);
    expect(await found(baton.search({ regex: 'é \\d+$' }))).toEqual(['b user_input']);
    expect(await found(baton.search('the bill'))).toEqual(['b baton.annotated']);
    expect(await found(baton.search('default'))).toEqual([]);
  });

  it('are exported in every format, with their content as text', async () => {
    const deployment = await deploy();
    const events = [user('<script>alert(1)</script> \x1b[2J'), calls('a'), result('a'), says('done')];
    await deployment.baton.create({ id: 's', events });

    const baton = await at(temperature, deployment, 's');
    const session = baton.session('s');
    for (const format of ['markdown', 'text', 'html']) {
      const text = await textOf(session.export(format));
      expect(text).toContain('result of a');
      expect(text).not.toContain(format === 'html' ? '<script' : '\x1b');
    }
    expect(JSON.parse(await textOf(session.export('json'))).records).toEqual(await collect(session.read()));
    const flat = join(deployment.archive, 'flat.txt');
    writeFileSync(flat, await textOf(session.export('jsonl')));
    expect(await outline(await baton.import(flat))).toEqual(await outline(session));
    expect(await refusal(textOf(session.export('pdf')))).toMatchObject({ code: 'INVALID_INPUT' });
  });

  it('have an audit of calls, approvals, states and owners', async () => {
    const deployment = await deploy();
    const lease = await (await deployment.baton.create({ id: 's', actor: 'ann', lifecycle: 'coder' })).acquire();
    await lease.append([calls('a'), { ...result('a', 'denied'), isError: true }]);
    await lease.transition('contract_proposed');
    await lease.session.answer((await lease.ask('Go on?')).id, 'yes', { actor: 'bob' });
    await lease.handoff({ to: { actor: 'bob' } });

    expect(await collect((await at(temperature, deployment, 's')).session('s').audit())).toMatchObject([
      { kind: 'acquired' },
      { kind: 'tool_call', name: 'run', input: { id: 'a' }, output: 'denied', isError: true },
      { kind: 'state_changed', from: 'created', to: 'contract_proposed' },
      { kind: 'asked', prompt: 'Go on?' },
      { kind: 'answered', answer: 'yes', by: { actor: 'bob' } },
      { kind: 'handoff_committed', fromActor: 'ann', toActor: 'bob', ownerVersion: 1 },
    ]);
  });

  it('take annotations, of which the first resolution stands', async () => {
    const deployment = await deploy();
    const source = await deployment.baton.create({ id: 's', events: [user('hi')] });
    const { id } = await source.annotate({ seq: 2, text: '😀'.repeat(2_000), author: 'ann' });

    const session = (await at(temperature, deployment, 's')).session('s');
    await session.resolveAnnotation(id, { by: 'bob' });
    await session.resolveAnnotation(id, { by: 'cy' });
    expect(await session.annotations()).toMatchObject([{ id, seq: 2, author: 'ann', resolved: { by: 'bob' } }]);
    expect(await refusal(session.resolveAnnotation('unknown', { by: 'bob' }))).toMatchObject({ code: 'NOT_FOUND' });
    for (const bad of [{ text: '' }, { text: 'x'.repeat(2_001) }, { seq: 99 }, { author: { kind: 'robot' } }]) {
      const annotating = session.annotate({ seq: 1, text: 'ok', author: 'ann', ...bad });
      expect(await refusal(annotating)).toMatchObject({ code: 'INVALID_INPUT' });
    }
  });
});

it('annotates without disturbing the owner or waking a pool', async () => {
  const { baton } = await deploy();
  const session = await baton.create({ pool: 'p' });
  const lease = await session.acquire();
  await session.annotate({ seq: 1, text: 'note', author: 'ann' });
  await lease.append(user('still mine'));
  await lease.release();
  expect(await session.info()).toMatchObject({ ownerVersion: 0, pendingInput: false });
  expect(await baton.offers()).toEqual([]);
});

it('stops a search at its signal, and refuses a pattern that is broken or would hang', async () => {
  const { baton } = await deploy();
  const session = await baton.create({ events: [user('one'), user('one'), user(`${'a'.repeat(60)}!`)] });
  const stop = new AbortController();
  let hits = 0;
  for await (const _ of baton.search({ text: 'one', signal: stop.signal })) stop.abort(hits++);
  expect(hits).toBe(1);
  expect(await refusal(collect(session.search({ regex: '(' })))).toMatchObject({ code: 'INVALID_INPUT' });
  expect(await refusal(collect(session.search({ regex: '(a+)+$' })))).toMatchObject({ reason: 'too_slow' });
  expect(await refusal(collect(baton.session('none').search('x')))).toMatchObject({ code: 'NOT_FOUND' });
});

it.each([
  ['an edit', (lines) => lines.map((line) => line.replace('result of a', 'result of b')), 3],
  ['removed final entries', (lines) => lines.slice(0, -2), 4],
])('verifies with a count, and finds %s', async (_, tamper, seq) => {
  const { baton, archive } = await deploy();
  const session = await baton.create();
  await session.append([calls('a'), result('a'), calls('b'), result('b')]);
  await work(baton, ['archiver']);
  expect(await session.verify()).toMatchObject({ records: 5, problems: [] });
  const file = join(
    archive,
    readdirSync(archive, { recursive: true }).find((path) => path.endsWith('.jsonl')),
  );
  writeFileSync(file, `${tamper(readFileSync(file, 'utf8').trimEnd().split('\n')).join('\n')}\n`);
  expect((await session.verify()).problems).toMatchObject([{ seq }]);
});

it('shows people what happened to a session, without the bookkeeping', async () => {
  const { baton } = await deploy();
  const session = await baton.create({ id: 's', events: [user('x'.repeat(70))] });
  const lease = await session.acquire();
  await lease.record({ model: 'm' }, () => 'recorded');
  await session.answer((await lease.ask('Ship it?')).id, { yes: true });
  await (await (await lease.spawn({ name: 'c' })).acquire()).report({ narrative: 'All done.' });
  await lease.handoff({ to: { actor: 'bob' }, note: 'Yours.' });
  const text = await textOf(session.export('text'));
  expect(text).toMatch(/^x{60}…\n/);
  expect([...text.matchAll(/^\[\d+\] \S+ (.*)/gm)].map(([, line]) => line)).toEqual([
    'User',
    'Question Ship it?',
    'Answer {"yes":true}',
    'Sub-session s~c',
    'Report s~c: succeeded: All done.',
    'Handed off to bob: Yours.',
  ]);
});
