import type { Command } from 'commander';
import type { PlanStamp } from '../../features/plans/files.js';
import type { Plan, PlanChange, Session } from '../../index.js';
import { BatonError } from '../../util/errors.js';
import { action, type Context } from '../context.js';
import { examples, oneLine } from '../output.js';

const MARKS = { done: '[x]', current: '[>]', pending: '[ ]' };

async function planOf(session: Session): Promise<Plan> {
  const plan = await session.plan();
  if (plan) return plan;
  const message = `Session ${JSON.stringify(session.id)} has no plan. Give it one with \`baton plan import\`.`;
  throw new BatonError('NOT_FOUND', message, { session: session.id });
}

function describe({ progress, state, cursor, cursorStale, resume }: Plan): string {
  const lines = [`${progress.done} of ${progress.total} done${state?.status ? ` (${oneLine(state.status)})` : ''}`];
  for (const { status, heading } of progress.steps) lines.push(`${MARKS[status]} ${oneLine(heading)}`);
  if (cursorStale) lines.push('', 'The plan has changed since its cursor was written.');
  if (cursor?.resumeNote) lines.push('', `Note: ${cursor.resumeNote}`);
  if (resume) lines.push('', `Resume at line ${resume.section.lineStart + 1}:`, resume.text);
  return lines.join('\n');
}

/** When each part was last written, which only the log says. */
async function stampOf(session: Session): Promise<PlanStamp> {
  const { PLAN_VALUES } = await import('../../features/plans/calls.js');
  const times = new Map<unknown, string>();
  for await (const { ts, event } of session.read({ types: ['baton.value', 'baton.value_applied'] }))
    times.set(event.name, ts);
  const [state, cursor] = [times.get(PLAN_VALUES.state), times.get(PLAN_VALUES.cursor)];
  const markdown = times.get(PLAN_VALUES.markdown) ?? (await session.info()).createdAt;
  return { sessionId: session.id, updatedAt: { markdown, state, cursor } };
}

/** Takes no lease, since that would use up an offer that the session is waiting on. */
async function replace(
  context: Context,
  id: string,
  plan: (PlanChange & { markdown: string }) | null,
): Promise<Session> {
  const { importPlan } = await import('../../api/operations.js');
  const baton = await context.connect();
  const session = baton.session(id);
  await importPlan(baton, id, plan);
  return session;
}

export function addPlan(program: Command): void {
  const plan = program
    .command('plan')
    .description("show a session's plan, or move it to and from files")
    .addHelpText(
      'after',
      examples('baton plan fix-login', 'baton plan export fix-login ./plan', 'baton plan import fix-login plan.md'),
    );

  plan
    .command('show', { isDefault: true })
    .description('show the progress and where to resume')
    .argument('<id>', 'the session')
    .action(
      action(async (context, id: string) => {
        const found = await planOf(await context.session(id));
        await context.result(found, () => describe(found));
      }),
    );

  plan
    .command('export')
    .description('write the four files to a folder, or the text alone to a path that ends in .md')
    .argument('<id>', 'the session')
    .argument('<path>', 'a folder, or a Markdown file')
    .action(
      action(async (context, id: string, path: string) => {
        const { writePlanFiles } = await import('../../features/plans/files.js');
        const session = await context.session(id);
        await writePlanFiles(path, await planOf(session), await stampOf(session));
        await context.result({ path }, `Wrote the plan to ${path}`);
      }),
    );

  plan
    .command('import')
    .description('replace the plan with a folder, or its text alone with a Markdown file; the session must be free')
    .argument('<id>', 'the session')
    .argument('<path>', 'a folder, or a Markdown file')
    .action(
      action(async (context, id: string, path: string) => {
        const { isFolder, readPlanFiles } = await import('../../features/plans/files.js');
        const parts = await readPlanFiles(path);
        const whole = await isFolder(path);
        if (!whole && parts.markdown.trim() === '')
          throw new BatonError('INVALID_INPUT', `${path} is empty. To delete the plan, use \`baton plan rm\`.`, {
            path,
          });
        const session = await replace(context, id, whole ? { state: null, cursor: null, ...parts } : parts);
        const written = await planOf(session);
        await context.result(written, () => describe(written));
      }),
    );

  plan
    .command('rm')
    .description('delete the plan, if there is one; the session must be free')
    .argument('<id>', 'the session')
    .action(
      action(async (context, id: string) => {
        await replace(context, id, null);
        await context.result({ id }, `Session ${id} has no plan now`);
      }),
    );
}
