import type { Command } from 'commander';
import type { StopOptions } from '../../index.js';
import { wholeNumber } from '../arguments.js';
import { action } from '../context.js';
import { examples } from '../output.js';

export function addStop(program: Command): void {
  program
    .command('stop')
    .description('stop one turn, and leave other input, questions and timers alone')
    .argument('<id>', 'the session')
    .option('--turn <turn>', 'the turn (default: the one that is running or waiting, or else the next)', wholeNumber)
    .option('--reason <text>', 'for those who wait for it, and the log')
    .option('--actor <id>', 'who stops it')
    .addHelpText('after', examples('baton stop fix-login', 'baton stop fix-login --turn 12 --reason "sent by mistake"'))
    .action(
      action(async (context, id: string, options: StopOptions) => {
        const stopped = await (await context.session(id)).turns.stop(options);
        const nothing = options.turn ? `Turn ${options.turn} of ${id} has nothing left` : `${id} has no turn`;
        await context.result(stopped, stopped.turn ? `Stopped turn ${stopped.turn} of ${id}.` : `${nothing} to stop.`);
      }),
    );
}
