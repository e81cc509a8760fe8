import type { Command } from 'commander';
import { action } from '../context.js';
import { examples } from '../output.js';

export function addCancel(program: Command): void {
  program
    .command('cancel')
    .description("abort a session's run and question, and those of its descendants")
    .argument('<id>', 'the session')
    .option('--reason <text>', 'for the owner, and the log')
    .option('--actor <id>', 'who cancels')
    .addHelpText('after', examples('baton cancel fix-login --reason "wrong branch"'))
    .action(
      action(async (context, id: string, options: { reason?: string; actor?: string }) => {
        await context.result(await (await context.session(id)).cancel(options), `Cancelled ${id}.`);
      }),
    );
}
