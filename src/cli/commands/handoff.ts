import { type Command, Option } from 'commander';
import { duration, wholeNumber } from '../arguments.js';
import { action } from '../context.js';
import { usage } from '../failure.js';
import { examples } from '../output.js';

interface Options {
  toPool?: string;
  toHost?: string;
  toActor?: string;
  expectedOwnerVersion?: number;
  timeout?: number;
  note?: string;
  force?: boolean;
  actor?: string;
}

export function addHandoff(program: Command): void {
  program
    .command('handoff')
    .description('hand a session to a pool, a host or an actor')
    .argument('<id>', 'the session')
    .addOption(new Option('--to-pool <name>', 'any host of this pool').conflicts('toHost'))
    .option('--to-host <name>', 'this host, as `baton hosts` names it')
    .option('--to-actor <id>', 'this user, alone or with one of the above')
    .option('--expected-owner-version <version>', 'only from this version (default: the present one)', wholeNumber)
    .option('--note <text>', 'for the recipient, and the log')
    .option('--timeout <duration>', 'how long to wait for a host to take it (default: 30s)', duration)
    .option('--force', "take it even from a host's live lease")
    .option('--actor <id>', 'who asks')
    .addHelpText(
      'after',
      examples(
        'baton handoff fix-login --to-pool gpu --note "needs a GPU"',
        'baton handoff fix-login --to-actor reviewer',
      ),
    )
    .action(
      action(async (context, id: string, { toPool, toHost, toActor, timeout, ...options }: Options) => {
        const recipient = toPool ?? toHost ?? toActor;
        if (recipient === undefined) throw usage('Name a recipient with --to-pool, --to-host or --to-actor.');
        const baton = await context.connect();
        // Closing withdraws the offer. Otherwise Ctrl-C would leave the session locked, for a host to take later.
        void context.stopped().then(() => baton.close());
        const session = baton.session(id);
        const expectedOwnerVersion = options.expectedOwnerVersion ?? (await session.info()).ownerVersion;
        const to = { pool: toPool, host: toHost, actor: toActor };
        const done = await session.handoff({ ...options, to, expectedOwnerVersion, timeoutMs: timeout });
        await context.result(done, `Handed ${id} to ${recipient}. Its owner version is now ${done.ownerVersion}.`);
      }),
    );
}
