import { Argument, type Command, Option } from 'commander';
import { ATTEMPT_OUTCOMES, GOAL_STATUSES } from '../../../features/projects/choices.js';
import type { Goal, GoalAttempt, GoalChange, Project } from '../../../index.js';
import { wholeNumber } from '../../arguments.js';
import { usage } from '../../failure.js';
import { count, table } from '../../output.js';
import { decimal, onProject, projectOption } from './on-project.js';

const RECENT_ATTEMPTS = 10;

function describe({ text, status, progress, trend, journal, totals }: Goal): string {
  const rows = journal
    .slice(-RECENT_ATTEMPTS)
    .map(({ at, outcome, tokens, cost, note }) => [at, outcome, tokens, cost?.toString(), note]);
  return [
    text,
    `${status}, ${progress}% and ${trend}`,
    `${count(totals.attempts, 'attempt')}, ${count(totals.tokens, 'token')}, cost ${totals.cost}`,
    ...(rows.length > 0 ? ['', table(['WHEN', 'OUTCOME', 'TOKENS', 'COST', 'NOTE'], rows)] : []),
  ].join('\n');
}

/** Each command ends by showing the goal. */
function thenShow<Given extends unknown[]>(
  change?: (project: Project, ...given: Given) => Promise<void>,
): ReturnType<typeof onProject> {
  return onProject(async (context, project, ...given: Given) => {
    await change?.(project, ...given);
    const goal = await project.goal.get();
    await context.result(goal, () => (goal ? describe(goal) : 'No goal'));
  });
}

export function addGoal(parent: Command): void {
  const goal = parent.command('goal').description("show and change a project's goal").addOption(projectOption());

  goal.command('show', { isDefault: true }).description('show the goal and its latest attempts').action(thenShow());

  goal
    .command('set')
    .description('begin a new goal, with an empty journal')
    .argument('<text>')
    .action(thenShow((project, text: string) => project.goal.set(text)));

  goal
    .command('update')
    .description('change the goal, and keep its journal')
    .addOption(new Option('--status <status>').choices(GOAL_STATUSES))
    .option('--progress <n>', 'from 0 to 100', decimal)
    .option('--text <text>', 'new wording')
    .action(
      thenShow((project, change: GoalChange) => {
        if (Object.keys(change).length === 0) throw usage('Give --status, --progress or --text.');
        return project.goal.update(change);
      }),
    );

  goal
    .command('attempt')
    .description('add an attempt to the journal')
    .addArgument(new Argument('<outcome>').choices(ATTEMPT_OUTCOMES))
    .option('--note <text>', 'what was tried')
    .option('--tokens <n>', 'tokens spent', wholeNumber)
    .option('--cost <n>', 'money spent', decimal)
    .option('--progress <n>', 'where it left the goal, from 0 to 100', decimal)
    .action(
      thenShow((project, outcome: GoalAttempt['outcome'], details: Omit<GoalAttempt, 'outcome'>) =>
        project.goal.attempt({ outcome, ...details }),
      ),
    );

  goal
    .command('clear')
    .description('remove the goal and its journal')
    .action(thenShow((project) => project.goal.clear()));
}
