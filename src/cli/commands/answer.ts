import type { Command } from 'commander';
import { BatonError } from '../../util/errors.js';
import { json } from '../arguments.js';
import { action } from '../context.js';
import { examples, oneLine } from '../output.js';

interface Options {
  question?: string;
  parse?: boolean;
  actor?: string;
}

export function addAnswer(program: Command): void {
  program
    .command('answer')
    .description("answer a session's open question")
    .argument('<id>', 'the session')
    .argument('<answer>', "the answer, or one of the question's choices")
    .option('--question <id>', 'only if this question is the open one')
    .option('--parse', 'the answer is JSON, and not a string')
    .option('--actor <id>', 'who answers')
    .addHelpText(
      'after',
      examples(
        'baton ls --waiting',
        'baton answer fix-login approve',
        `baton answer fix-login --parse '{"budget":20}'`,
      ),
    )
    .action(
      action(async (context, id: string, text: string, { parse, actor, ...options }: Options) => {
        const answer = parse ? json(text) : text;
        const session = await context.session(id);
        const open = (await session.info()).question;
        const question = options.question ?? open?.id;
        if (question === undefined) {
          const message = `Session ${JSON.stringify(id)} has no open question. \`baton ls --waiting\` lists those that have.`;
          throw new BatonError('INVALID_TRANSITION', message, { session: id, reason: 'question_not_open' });
        }
        const { seq } = await session.answer(question, answer, { actor });
        await context.result({ question, seq }, `Answered "${oneLine(open?.prompt ?? question, 100)}" with ${text}.`);
      }),
    );
}
