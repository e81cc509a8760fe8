import { type Command, Option } from 'commander';
import type { ReadOptions } from '../../index.js';
import { list, wholeNumber } from '../arguments.js';
import { action } from '../context.js';
import { examples, print, toJson } from '../output.js';

export function addCat(program: Command): void {
  program
    .command('cat')
    .description("print a session's records, one JSON object a line")
    .argument('<id>', 'the session')
    .option('--after <seq>', 'start after this record', wholeNumber)
    .option('-f, --follow', 'wait for new records, until Ctrl-C')
    .option('--types <types>', 'only events of these types', list)
    .option('--limit <count>', 'at most this many', wholeNumber)
    .addOption(new Option('--branch <branch>', 'read a branch that `baton verify` has named').conflicts('follow'))
    .addHelpText(
      'after',
      examples('baton cat fix-login -f', 'baton cat fix-login --types user_input | jq .event.content'),
    )
    .action(
      action(async (context, id: string, { branch, ...options }: ReadOptions & { branch?: string }) => {
        const session = await context.session(id);
        if (branch === undefined) {
          const signal = options.follow ? context.signal : undefined;
          for await (const record of session.read({ ...options, signal })) await print(toJson(record));
          return;
        }
        let { after = 0, types, limit = Infinity } = options;
        for await (const record of session.readBranch(branch)) {
          if (record.seq <= after || types?.includes(record.event.type) === false) continue;
          if (limit-- === 0) break;
          await print(toJson(record));
        }
      }),
    );
}
