import { type Command, InvalidArgumentError } from 'commander';
import type { SessionUpdate } from '../../index.js';
import { json } from '../arguments.js';
import { action } from '../context.js';
import { examples } from '../output.js';

/** Commander would turn a null into an empty text. */
function tokensOrNone(text: string): number | 'none' {
  if (text === 'none') return text;
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('Expected a whole number of tokens, or "none".');
  return Number(text);
}

type Flags = Omit<SessionUpdate, 'budget'> & { budget?: number | 'none' };

export function addUpdate(program: Command): void {
  program
    .command('update')
    .description("change a session's title, metadata or budget")
    .argument('<id>', 'the session')
    .option('--title <text>', 'its title')
    .option('--metadata <json>', 'an object, which replaces all of it', json)
    .option('--budget <tokens>', 'its whole budget, with its sub-sessions, or "none"', tokensOrNone)
    .addHelpText(
      'after',
      examples('baton update fix-login --budget 4000000', 'baton update fix-login --title "Login bug"'),
    )
    .action(
      action(async (context, id: string, { title, metadata, budget: tokens }: Flags) => {
        const session = await context.session(id);
        const budget = typeof tokens === 'number' ? { tokens } : tokens && null;
        await session.update({ title, metadata, budget });
        const info = await session.info();
        const still =
          info.awaitsBudgetOf === undefined ? '' : ` It still waits for the budget of ${info.awaitsBudgetOf}.`;
        await context.result(info, `${id} is updated.${still}`);
      }),
    );
}
