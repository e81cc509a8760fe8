import type { Command } from 'commander';
import type { Restored, RestoreOptions } from '../../../workers/index.js';
import type { Baton } from '../../index.js';
import { BatonError } from '../../util/errors.js';
import { action } from '../context.js';
import { count, examples, progress } from '../output.js';

export async function restoreWithProgress(baton: Baton, options: RestoreOptions = {}): Promise<Restored> {
  const { restore } = await import('../../../workers/index.js');
  return restore(baton, {
    ...options,
    onProgress: ({ done, total }) => progress(`Restoring: ${count(done)} of ${count(total)}`),
  });
}

function describe({ sessions, records, damaged, complete }: Restored): string {
  const done =
    sessions > 0
      ? `Restored ${count(sessions, 'log')} with ${count(records, 'record')}.`
      : 'There was nothing more to restore.';
  return [
    ...damaged.map(({ folder, message }) => `Left out ${folder}: ${message}`),
    done + (complete ? ' Redis takes writes.' : ''),
  ].join('\n');
}

export function addRestore(program: Command): void {
  program
    .command('restore')
    .summary('bring back from the archive what Redis has lost')
    .description(
      'Rebuilds what Redis has lost from the archive, for every tenant. It can be interrupted and run again.',
    )
    .option('--skip-damaged', 'finish without the sessions whose files are damaged')
    .addHelpText('after', examples('baton restore --redis redis://new-redis:6379 --archive s3://bucket/baton'))
    .action(
      action(async (context, options: RestoreOptions) => {
        await (await import('../../api/operations.js')).requireArchive(await context.settings());
        // Without a logger, since its one warning would be to run this command.
        const restored = await restoreWithProgress(await context.connect({ logger: undefined }), options);
        await context.result(restored, () => describe(restored));
        if (restored.complete) return;
        const message =
          'Redis still refuses writes. Bring the damaged files back from a backup and run this again, or add --skip-damaged.';
        throw new BatonError('ARCHIVE_DAMAGED', message);
      }),
    );
}
