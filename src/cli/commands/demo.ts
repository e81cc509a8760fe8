import type { Command } from 'commander';
import { duration } from '../arguments.js';
import { action } from '../context.js';
import { usage } from '../failure.js';
import { examples } from '../output.js';

const DEFAULT_LEASE_MS = 3_000;

export function addDemo(program: Command): void {
  program
    .command('demo')
    .summary('watch a whole fleet hand off, crash and lose nothing')
    .description(
      'Runs four hosts and a worker through a handoff, a race, a kill and a pause, then compares the archive with ' +
        'what was acknowledged. It starts a Redis unless you name one, and keeps its files in a new folder: under ' +
        '--archive if you give that flag, and otherwise among your temporary files.',
    )
    .argument('[file...]', 'transcripts to replay; without any, scripted agents do the work')
    .option('--lease <duration>', "how long a silent host's lease lasts (default: 3s)", duration)
    .addHelpText('after', examples('baton demo', 'baton demo ~/.claude/projects/my-project/*.jsonl'))
    .action(
      action(async (context, files: string[], { lease = DEFAULT_LEASE_MS }: { lease?: number }) => {
        if (lease < 500 || lease > 30_000) throw usage('--lease: expected 500ms to 30s.');
        const { runDemo } = await import('../demo/index.js');
        await runDemo(context, { files, parent: program.opts().archive, ttlMs: lease });
      }),
    );
}
