import { type Command, Option } from 'commander';
import type { RewindOptions, Rewound } from '../../index.js';
import { BatonError } from '../../util/errors.js';
import { wholeNumber } from '../arguments.js';
import { action } from '../context.js';
import { usage } from '../failure.js';
import { count, examples } from '../output.js';

function describe(id: string, { toPromptIndex, revertedFiles, errors }: Rewound, dryRun = false): string {
  return [
    `${dryRun ? 'Would rewind' : 'Rewound'} ${id} to ${toPromptIndex < 0 ? 'its start' : `checkpoint ${toPromptIndex}`}.`,
    ...revertedFiles.map((path) => `  ${dryRun ? 'would put' : 'put'} back ${path}`),
    ...errors.map(({ path, reason }) => `  ${dryRun ? 'would leave' : 'left'} ${path}: ${reason}`),
  ].join('\n');
}

export function addRewind(program: Command): void {
  const target = (text: string): number | string => (text === 'start' ? text : wholeNumber(text));
  program
    .command('rewind')
    .summary('take a session back to a checkpoint')
    .description(
      'Takes messages, values and steps back, and with --folder the files too. The log keeps what was undone. It takes the lease for a moment, also in a dry run.',
    )
    .argument('<id>', 'the session')
    .addOption(new Option('--to <checkpoint>', "a checkpoint's index, or start").argParser(target).conflicts('prompts'))
    .option('--prompts <count>', 'undo the work of this many prompts', wholeNumber)
    .option('--folder <path>', "the project's folder, whose files are put back")
    .option('--force', 'put back even a file that has changed since')
    .option('--dry-run', 'only say what would happen')
    .addHelpText(
      'after',
      examples('baton rewind fix-login --prompts 1 --folder . --dry-run', 'baton rewind fix-login --to 2'),
    )
    .action(
      action(async (context, id: string, options: RewindOptions) => {
        if (!('to' in options || 'prompts' in options)) throw usage('Say how far with --to or --prompts.');
        const baton = await context.connect();
        // A session that was waiting for a host must still be, afterwards.
        const requeue = (await baton.offers()).some(({ session }) => session === id);
        const lease = await baton.session(id).acquire();
        const rewound = await lease.rewind(options).finally(() => lease.release({ requeue }));
        await context.result(rewound, () => describe(id, rewound, options.dryRun));
        if (rewound.errors.length > 0 && !options.dryRun)
          throw new BatonError(
            'WORKSPACE_FAILED',
            `The session is rewound, but ${count(rewound.errors.length, 'file')} could not be put back.`,
          );
      }),
    );
}
