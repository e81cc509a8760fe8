import type { Command } from 'commander';
import { action } from '../context.js';
import { examples } from '../output.js';

export function addHold(program: Command): void {
  program
    .command('hold')
    .description('keep a session from retention and deletion')
    .argument('<id>', 'the session')
    .option('--lift', 'end the hold')
    .addHelpText('after', examples('baton hold fix-login', 'baton hold fix-login --lift'))
    .action(
      action(async (context, id: string, { lift }: { lift?: boolean }) => {
        await (await context.session(id)).hold(!lift);
        await context.result({ id, held: !lift }, `${id} is ${lift ? 'no longer ' : ''}on hold.`);
      }),
    );
}
