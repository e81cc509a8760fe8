// A deployment with some of everything, and a picture of one that can be compared with another.
import { createHash } from 'node:crypto';
import { text } from 'node:stream/consumers';
import { createToken, listTokens } from '../../src/gateway/index.js';
import type { Baton, Project, Session } from '../../src/index.js';
import { workOnce } from '../../workers/index.js';

export const TENANTS = ['default', 'Acme Ünï'];
const ana = { kind: 'user', id: 'ana' } as const;
const bot = { kind: 'agent', id: 'bot' } as const;
const REQUEST = { model: 'small', prompt: 'Name the branch' };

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

async function addWorkingState(session: Session) {
  await using lease = await session.acquire();
  await lease.set('branch', 'undone');
  await lease.rewind({ to: 0 });
  await lease.plan.write({ markdown: '# Login\n## Find it\n## Fix it\n', cursor: { currentSectionId: 'fix-it' } });
  await lease.attach('export const login = 1;\n', { path: 'src/login.ts' });
  await lease.record(REQUEST, () => ({ text: 'Recorded.' }));
  await session.annotate({ seq: 3, text: 'Is this the cause?', author: ana });
  return session;
}

async function populateProject({ memory, goal, prompts }: Project) {
  await memory.add({ text: 'Use pnpm', type: 'convention', tags: ['tools'] });
  await goal.set('Ship the login');
  await goal.attempt({ outcome: 'partial', progress: 40 });
  await prompts.save({ title: 'Review', text: 'Read the diff' });
}

async function populateTenant(baton: Baton) {
  await baton.project('old').configure({ maxDelegationWidth: 3, retention: { coldAfterMs: 0 } });
  await populateProject(baton.project('old'));
  await createToken(baton, { scope: 'write', name: 'deploy' });
  await addWorkingState(await converse(baton, 'cold', 'old'));
  const handed = await addWorkingState(await converse(baton, 'handed'));
  await handed.fork({ id: 'forked' });
  await handed.handoff({ expectedOwnerVersion: 0, to: { actor: bot } });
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

async function pictureOfSession(session: Session) {
  const records = JSON.stringify(await all(session.read()));
  const attachments = await session.attachments();
  return {
    records: createHash('sha256').update(records).digest('hex'),
    pending: (await all(session.pendingInput())).map(({ seq }) => seq),
    values: await session.values(),
    resumeAt: (await session.plan())?.resume?.text ?? null,
    attachments: await Promise.all(attachments.map((each) => text(session.readAttachment(each)))),
    recorded: await session.replay(REQUEST),
    checkpoints: await session.checkpoints(),
    annotations: await session.annotations(),
    report: (await session.report()) ?? null,
    children: (await session.tree()).children.map((child) => child.info.id),
  };
}

async function pictureOfTenant(baton: Baton) {
  const { sessions } = await baton.list({ limit: 1_000 });
  const idsOf = async (filter: object) => (await baton.list(filter)).sessions.map(({ id }) => id);
  const project = baton.project('old');
  return {
    sessions: await Promise.all(
      sessions.map(async (info) => ({ info, ...(await pictureOfSession(baton.session(info.id))) })),
    ),
    settings: await project.settings(),
    memory: await project.memory.list(),
    goal: await project.goal.get(),
    prompts: await project.prompts.find(),
    tokens: await listTokens(baton),
    waiting: await idsOf({ waiting: true }),
    inProject: await idsOf({ project: 'old' }),
    offers: (await baton.offers()).map(({ session, target }) => `${session} ${target}`).sort(),
  };
}

export const pictureOf = (baton: Baton) => Promise.all(TENANTS.map((name) => pictureOfTenant(baton.tenant(name))));
