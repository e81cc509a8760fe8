import type { Command } from 'commander';
import type { SessionFilter } from '../../index.js';
import { action, type Context } from '../context.js';
import { usage } from '../failure.js';
import { addFilters } from '../filters.js';
import { count, examples, oneLine } from '../output.js';

async function retryOne(context: Context, id: string): Promise<void> {
  const answer = await (await context.session(id)).retry();
  await context.result(
    answer,
    answer.retried ? `Retried ${id}.` : `${id} has not been given up, so there is nothing to retry.`,
  );
}

async function retryAll(context: Context, filter: SessionFilter): Promise<void> {
  const done = await (await context.connect()).retry(filter);
  const lines = [
    ...done.skipped.map(({ message }) => oneLine(message)),
    `Retried ${count(done.retried.length, 'session')}.`,
  ];
  await context.result(done, lines.join('\n'));
}

export function addRetry(program: Command): void {
  const command = program
    .command('retry')
    .description('offer a failed session to its pool again, or all that pass a filter')
    .argument('[id]', 'the session')
    .option('--all', 'every failed session that passes the filters');
  addFilters(command)
    .addHelpText('after', examples('baton retry fix-login', 'baton retry --all --project support --since 2h'))
    .action(
      action(async (context, id: string | undefined, { all, ...filter }: SessionFilter & { all?: boolean }) => {
        if (id === undefined && all) return retryAll(context, filter);
        if (id === undefined || all || Object.keys(filter).length > 0)
          throw usage('Name one session, or give --all with any filters.');
        return retryOne(context, id);
      }),
    );
}
