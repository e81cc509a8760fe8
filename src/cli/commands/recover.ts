import type { Command } from 'commander';
import { action } from '../context.js';
import { examples } from '../output.js';

export function addRecover(program: Command): void {
  program
    .command('recover')
    .description('make a session of a branch that a failover has left')
    .argument('<id>', 'the session')
    .argument('<branch>', 'the branch, as `baton verify` names it')
    .option('--id <id>', "the new session's id (default: a UUID)")
    .addHelpText('after', examples('baton recover fix-login BRANCH --id fix-login-recovered'))
    .action(
      action(async (context, id: string, branch: string, options: { id?: string }) => {
        const info = await (await (await context.session(id)).recoverBranch(branch, options)).info();
        await context.result(info, `Recovered the branch as the session ${info.id}.`);
      }),
    );
}
