import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { deploy } from '../../support/deployment.js';
import { startStandalone } from '../../support/servers.js';
import { until } from '../../support/until.js';
import { at, refusal, textOf, user } from './support.js';

const SECRET = `ghp_${'Zq9'.repeat(12)}`;
/** Even this much of it must not get out. */
const TRACE = 'Zq9Zq9';
/** A text in which a cut after `length` characters would leave a part of the secret that no pattern knows. */
const cutAt = (length) => `${'x'.repeat(length - 16)} ${SECRET}`;
const failing = () => Promise.reject(new Error(cutAt(500)));

async function leakEverywhere(baton) {
  const session = await baton.create({ id: 's', lifecycle: 'coder', metadata: { SECRET }, events: [user(cutAt(60))] });
  await session.send(user(SECRET));
  const lease = await session.acquire();
  await lease.append([
    { type: 'tool_use', id: 'a', name: 'sh', input: { command: `redis-cli -u rediss://:${TRACE}@cache` } },
    { type: 'tool_result', id: 'a', content: [{ type: 'text', text: `DB_PASSWORD=${TRACE}` }] },
    { type: 'file_snapshot', promptIndex: 0, files: [{ path: '.env', action: 'created', after: SECRET }] },
  ]);
  await lease.set('config', { nested: [SECRET] });
  await lease.run(() => lease.step('read', () => SECRET), { context: SECRET });
  await lease.record({ model: SECRET }, () => SECRET);
  await lease.transition('contract_proposed', { data: SECRET });
  await session.answer((await lease.ask({ prompt: SECRET, data: SECRET })).id, SECRET);
  await session.annotate({ seq: 1, text: SECRET, author: 'ann' });
  const child = await (await lease.spawn({ name: 'c', input: user(SECRET), metadata: { SECRET } })).acquire();
  await child.report({ narrative: SECRET, decisions: [SECRET] });
  await child.release();
  await lease.spawn({ name: 'd' });
  await session.cancel({ reason: SECRET });
  return lease;
}

it('lets no secret reach Redis or the files', async () => {
  const server = await startStandalone();
  const monitor = await server.client().monitor();
  onTestFinished(() => monitor.disconnect());
  const commands = [];
  monitor.on('monitor', (_, args) => commands.push(args.join(' ')));
  const deployment = await deploy({ redis: server.url, redact: true });
  const { baton, archive } = deployment;

  const lease = await leakEverywhere(baton);
  await lease.checkpoint({ preview: cutAt(80) });
  await refusal(lease.step('fails', failing));
  await refusal(lease.handoff({ to: { actor: 'bob' }, prepare: failing }));
  await lease.handoff({ to: { actor: 'bob' }, note: SECRET, subSession: { input: user(SECRET) } });
  const thrower = await baton.create({ pool: 'p' });
  await thrower.send(user('go'));
  baton.serve({ pool: 'p', maxAttempts: 1 }, failing);
  await until(async () => (await thrower.info()).status === 'failed');
  await at('cold', deployment, 's~c');

  await server.client().echo('the end');
  await until(() => commands.includes('echo the end'));
  const files = readdirSync(archive, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name), 'utf8'));
  for (const texts of [commands, files]) {
    expect(texts.join()).toContain('[REDACTED:github]');
    expect(texts.flatMap((text) => text.split('\n')).filter((line) => line.includes(TRACE))).toEqual([]);
  }
});

it('redacts every export on the way out, and leaves the log as it is', async () => {
  const { baton } = await deploy();
  const { session } = await leakEverywhere(baton);
  for (const format of ['markdown', 'text', 'json', 'jsonl', 'html']) {
    expect(await textOf(session.export(format, { redact: true }))).not.toContain(TRACE);
    expect(await textOf(session.export(format))).toContain(SECRET);
  }
});

it("takes a user's patterns, and spares signatures and images", async () => {
  const { baton } = await deploy({ redact: { patterns: [{ kind: 'ticket', pattern: /T\d{4}/ }] } });
  const opaque = [
    { type: 'thinking', thinking: 'hm', signature: 'AAT1234AA==' },
    { type: 'image', source: { type: 'base64', media_type: 'image/png', data: 'AAT1234AA==' } },
  ];
  const session = await baton.create({ events: [user('see T1234'), { type: 'llm_response', content: opaque }] });
  const text = await textOf(session.export('jsonl'));
  expect(text).toContain('see [REDACTED:ticket]');
  expect(text).toContain(JSON.stringify(opaque));
});
