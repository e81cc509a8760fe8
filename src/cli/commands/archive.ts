import type { Command } from 'commander';
import { action } from '../context.js';
import { examples } from '../output.js';

const DIRECTIONS = [
  { name: 'archive', method: 'archive', description: 'put a finished sub-session away; it can still be read' },
  { name: 'unarchive', method: 'restore', description: 'give an archived sub-session its earlier status back' },
] as const;

export function addArchive(program: Command): void {
  for (const { name, method, description } of DIRECTIONS) {
    program
      .command(name)
      .description(description)
      .argument('<id>', 'the sub-session')
      .addHelpText('after', examples(`baton ${name} fix-login~tests`))
      .action(
        action(async (context, id: string) => {
          const session = await context.session(id);
          await session[method]();
          const info = await session.info();
          await context.result(info, `${id} is now ${info.lineage?.status}.`);
        }),
      );
  }
}
