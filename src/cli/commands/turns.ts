import type { Command } from 'commander';
import type { Session, TurnSummary } from '../../index.js';
import { BatonError } from '../../util/errors.js';
import { wholeNumber } from '../arguments.js';
import { action } from '../context.js';
import { describeTime } from '../describe.js';
import { describeEvent, describeTurn } from '../describe-turn.js';
import { usage } from '../failure.js';
import { examples, oneLine, print, printJsonArray } from '../output.js';

/** The columns have fixed widths, so that each turn is printed as it is read. */
const lineOf = (id: string, status: string, sent: string, failures: string, steps: string, text: string): string =>
  `${id.padStart(6)}  ${status.padEnd(9)}  ${sent.padEnd(20)}  ${failures.padStart(8)}  ${steps.padStart(5)}  ${text}`;

function describe({ id, status, sentAt, failedAttempts, steps, input, retryOf, error }: TurnSummary): string {
  const failures = steps.reduce((sum, step) => sum + step.failures, failedAttempts.length);
  const notes = [retryOf && `retry of ${retryOf}`, error && oneLine(error.message, 60)].filter(Boolean).join('; ');
  const text = oneLine(describeEvent(input), 60) + (notes && ` (${notes})`);
  return lineOf(String(id), status, describeTime(sentAt), String(failures), String(steps.length), text);
}

async function findTurn(session: Session, id: number): Promise<TurnSummary> {
  for await (const turn of session.turns.list({ after: Math.max(0, id - 1), limit: 1 }))
    if (turn.id === id) return turn;
  const message = `Session ${JSON.stringify(session.id)} has no turn ${id}. \`baton turns\` lists those that it has.`;
  throw new BatonError('NOT_FOUND', message, { session: session.id, turn: id });
}

export function addTurns(program: Command): void {
  program
    .command('turns')
    .description("list a session's turns, or show one with its attempts, steps, waits and outcome")
    .argument('<id>', 'the session')
    .argument('[turn]', 'the turn', wholeNumber)
    .option('--after <turn>', 'start after this one', wholeNumber)
    .option('--limit <count>', 'at most this many', wholeNumber)
    .addHelpText('after', examples('baton turns fix-login', 'baton turns fix-login 12'))
    .action(
      action(async (context, id: string, turn: number | undefined, options: { after?: number; limit?: number }) => {
        if (turn !== undefined && Object.keys(options).length > 0)
          throw usage('Name one turn, or give --after and --limit.');
        const session = await context.session(id);
        if (turn !== undefined) {
          const found = await findTurn(session, turn);
          return context.result(found, () => describeTurn(found));
        }
        if (context.json) return printJsonArray(session.turns.list(options));
        let listed = 0;
        for await (const each of session.turns.list(options)) {
          if (listed++ === 0) await print(lineOf('TURN', 'STATUS', 'SENT', 'FAILURES', 'STEPS', 'INPUT'));
          await print(describe(each));
        }
        if (listed === 0) await print('No turns.');
      }),
    );
}
