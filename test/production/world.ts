// A deployment with some of everything, and a picture of one that can be compared with another.
import { createHash } from 'node:crypto';
import type { Baton } from '../../src/index.js';
import { workOnce } from '../../workers/index.js';

export const COMMAND = new URL('../../dist/src/cli/main.js', import.meta.url);
export const TENANTS = ['default', 'Acme Ünï'];
const ana = { kind: 'user', id: 'ana' } as const;
const bot = { kind: 'agent', id: 'bot' } as const;

export async function all<Item>(items: AsyncIterable<Item>) {
  const found: Item[] = [];
  for await (const item of items) found.push(item);
  return found;
}

async function converse(baton: Baton, id: string, project = 'default') {
  const session = await baton.create({ id, project, actor: ana, metadata: { ticket: 7, tags: [] } });
  await using lease = await session.acquire();
  await lease.append({ type: 'user_input', content: `Fix the login for ${baton.tenantName}` });
  await lease.run(() =>
    lease.append({
      type: 'llm_response',
      content: [{ type: 'text', text: 'Done.' }],
      usage: { input: 90, output: 25 },
    }),
  );
  await lease.set('branch', { name: 'fix-login' });
  await lease.step('charge', () => 42);
  await lease.checkpoint();
  return session;
}

async function populateTenant(baton: Baton) {
  await baton.project('old').configure({ maxDelegationWidth: 3, retention: { coldAfterMs: 0 } });
  await converse(baton, 'cold', 'old');
  await (await converse(baton, 'handed')).handoff({ expectedOwnerVersion: 0, to: { actor: bot } });
  await (await converse(baton, '../held {x}')).hold();

  const waiting = await baton.create({ id: 'waiting' });
  const { lastSeq } = await waiting.send({ type: 'user_input', content: 'first' }, { pool: 'chat' });
  await waiting.send({ type: 'user_input', content: 'second' });
  await using reader = await waiting.acquire();
  await reader.ack(lastSeq);

  await using parent = await (await baton.create({ id: 'parent', lifecycle: 'coder' })).acquire();
  await parent.transition('contract_proposed');
  await parent.broadcast({
    to: [
      { actor: ana, name: 'left' },
      { actor: bot, name: 'right' },
    ],
  });
  await baton.session('parent~left').cancel({ reason: 'Not needed.' });
  await using child = await (await parent.spawn({ name: 'tests' })).acquire();
  await child.report({ narrative: 'They pass.' });
  await parent.session.answer((await parent.ask({ id: 'first', prompt: 'Go on?' })).id, 'yes');
  await parent.ask({ id: 'second', prompt: 'Merge?', choices: ['yes', 'no'] });
  await converse(baton, 'deleted');
  await converse(baton, 'reborn');
}

export async function archiveAll(baton: Baton) {
  const { failures } = await workOnce(baton);
  if (failures.length > 0) throw new Error(JSON.stringify(failures));
}

/** Leaves everything archived. */
export async function populate(baton: Baton) {
  const tenants = TENANTS.map((name) => baton.tenant(name));
  for (const tenant of tenants) await populateTenant(tenant);
  await archiveAll(baton);
  for (const tenant of tenants) {
    for (const id of ['deleted', 'reborn']) await tenant.session(id).delete();
    await tenant.create({ id: 'reborn', metadata: { life: 2 } });
  }
  await archiveAll(baton);
}

async function pictureOfTenant(baton: Baton) {
  const { sessions: infos } = await baton.list({ limit: 1_000 });
  const idsOf = async (filter: object) => (await baton.list(filter)).sessions.map(({ id }) => id);
  const sessions = [];
  for (const info of infos) {
    const session = baton.session(info.id);
    const records = JSON.stringify(await all(session.read()));
    sessions.push({
      info,
      records: createHash('sha256').update(records).digest('hex'),
      pending: (await all(session.pendingInput())).map(({ seq }) => seq),
      values: await session.values(),
      report: (await session.report()) ?? null,
      children: (await session.tree()).children.map((child) => child.info.id),
    });
  }
  return {
    sessions,
    settings: await baton.project('old').settings(),
    waiting: await idsOf({ waiting: true }),
    inProject: await idsOf({ project: 'old' }),
    offers: (await baton.offers()).map(({ session, target }) => `${session} ${target}`).sort(),
  };
}

export const pictureOf = (baton: Baton) => Promise.all(TENANTS.map((name) => pictureOfTenant(baton.tenant(name))));
