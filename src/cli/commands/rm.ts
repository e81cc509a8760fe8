import type { Command } from 'commander';
import { action } from '../context.js';
import { examples } from '../output.js';

export function addRm(program: Command): void {
  program
    .command('rm')
    .summary('delete sessions for good')
    .description('Deletes sessions and their sub-sessions from Redis and the archive. It stops at the first failure.')
    .argument('<id...>', 'the sessions')
    .addHelpText('after', examples('baton rm fix-login'))
    .action(
      action(async (context, ids: string[]) => {
        const baton = await context.connect();
        const deleted = [...new Set(ids)];
        // So that a slip in one id deletes nothing.
        for (const id of deleted.length > 1 ? deleted : []) await baton.session(id).info();
        for (const id of deleted) {
          await baton.session(id).delete();
          if (!context.json) await context.result(id, `Deleted ${id}.`);
        }
        if (context.json) await context.result({ deleted }, '');
      }),
    );
}
