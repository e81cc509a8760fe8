import type { Command } from 'commander';
import { action } from '../context.js';
import { describeTime } from '../describe.js';
import { examples, table } from '../output.js';

export function addCheckpoints(program: Command): void {
  program
    .command('checkpoints')
    .description('list the points to rewind to or fork at')
    .argument('<id>', 'the session')
    .addHelpText('after', examples('baton checkpoints fix-login'))
    .action(
      action(async (context, id: string) => {
        const checkpoints = await (await context.session(id)).checkpoints();
        const rows = checkpoints.map(({ index, seq, ts, fileCount, preview }) => [
          index,
          seq,
          describeTime(ts),
          fileCount,
          preview,
        ]);
        await context.result(
          checkpoints,
          rows.length > 0 ? table(['INDEX', 'SEQ', 'TIME', 'FILES', 'PROMPT'], rows) : 'No checkpoints.',
        );
      }),
    );
}
