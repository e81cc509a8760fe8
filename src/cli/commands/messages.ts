import { type Command, Option } from 'commander';
import type { MessageOptions } from '../../index.js';
import { wholeNumber } from '../arguments.js';
import { action } from '../context.js';
import { examples, print, toJson, warn } from '../output.js';

export function addMessages(program: Command): void {
  program
    .command('messages')
    .summary('print the conversation, ready for a model')
    .description(
      'Prints the messages as a JSON array, and on stderr what was repaired. With --json it prints { messages, repairs }.',
    )
    .argument('<id>', 'the session')
    .addOption(
      new Option('--format <format>', 'whose API they are for')
        .choices(['anthropic', 'openai', 'ai-sdk', 'ai-sdk-ui'])
        .default('anthropic'),
    )
    .option('--last <count>', 'only the last messages', wholeNumber)
    .addOption(
      new Option('--unanswered <how>', 'give a call without a result an error, or drop it').choices(['error', 'drop']),
    )
    .option('--unique-ids', 'rename calls whose id an earlier call has, also where the format allows it')
    .addHelpText('after', examples('baton messages fix-login --format openai --last 20'))
    .action(
      action(async (context, id: string, options: MessageOptions) => {
        const result = await (await context.session(id)).messages(options);
        await print(toJson(context.json ? result : result.messages, 2));
        for (const { kind, seq, id: call } of context.json ? [] : result.repairs)
          warn(`Repaired at seq ${seq}: ${kind.replace('_', ' ')}${call ? ` (${call})` : ''}`);
      }),
    );
}
