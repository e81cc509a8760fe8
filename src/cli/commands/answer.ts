import type { Command } from 'commander';
import type { Question, Session } from '../../index.js';
import { BatonError } from '../../util/errors.js';
import { json } from '../arguments.js';
import { action } from '../context.js';
import { usage } from '../failure.js';
import { examples, oneLine } from '../output.js';

interface Options {
  question?: string;
  parse?: boolean;
  actor?: string;
}

/** The open question, unless the user may have meant another. */
function onlyQuestion(session: Session, questions: Question[]): Question {
  const [first] = questions;
  const name = JSON.stringify(session.id);
  if (!first) {
    const message = `Session ${name} has no open question. \`baton ls --waiting\` lists those that have.`;
    throw new BatonError('INVALID_TRANSITION', message, { session: session.id, reason: 'question_not_open' });
  }
  if (questions.length === 1) return first;
  const lines = questions.map(({ id, prompt }) => `  --question ${oneLine(id)}  ${oneLine(prompt, 100)}`);
  throw usage(`Session ${name} has ${questions.length} open questions. Say which one:\n${lines.join('\n')}`);
}

export function addAnswer(program: Command): void {
  program
    .command('answer')
    .description("answer a session's open question")
    .argument('<id>', 'the session')
    .argument('<answer>', "the answer, or one of the question's choices")
    .option('--question <id>', 'the question, as `baton show` names it; needed when several are open')
    .option('--parse', 'the answer is JSON, and not a string')
    .option('--actor <id>', 'who answers')
    .addHelpText(
      'after',
      examples(
        'baton ls --waiting',
        'baton answer fix-login approve',
        'baton answer fix-login deny --question 5f1c9e',
        `baton answer fix-login --parse '{"budget":20}'`,
      ),
    )
    .action(
      action(async (context, id: string, text: string, { parse, actor, ...options }: Options) => {
        const answer = parse ? json(text) : text;
        const session = await context.session(id);
        const { questions } = await session.info();
        const question = options.question ?? onlyQuestion(session, questions).id;
        const open = questions.find((each) => each.id === question);
        const { seq } = await session.answer(question, answer, { actor });
        await context.result({ question, seq }, `Answered "${oneLine(open?.prompt ?? question, 100)}" with ${text}.`);
      }),
    );
}
