import type { Command } from 'commander';
import type { Timer } from '../../index.js';
import { duration } from '../arguments.js';
import { action } from '../context.js';
import { describeTime } from '../describe.js';
import { describeEvent } from '../describe-turn.js';
import { usage } from '../failure.js';
import { readInput } from '../input.js';
import { examples, oneLine, table } from '../output.js';

interface SetOptions {
  after?: number;
  at?: string;
  event?: boolean;
  pool?: string;
  actor?: string;
}

function describe(timers: Timer[]): string {
  if (timers.length === 0) return 'No timers.';
  const rows = timers.map(({ name, at, pool, event }) => [
    name,
    describeTime(at),
    pool,
    oneLine(describeEvent(event), 60),
  ]);
  return table(['NAME', 'AT', 'POOL', 'INPUT'], rows);
}

/** A time without its zone is refused, since a guess could fire the timer hours early. */
async function dateOf(text: string): Promise<Date> {
  const { z } = await import('zod');
  if (z.iso.datetime({ offset: true }).safeParse(text).success) return new Date(text);
  throw usage('--at: expected a time with its zone, such as 2030-01-31T09:00:00Z.');
}

export function addTimers(program: Command): void {
  const timers = program
    .command('timers')
    .description("list, set or clear a session's timers: input that arrives later")
    .addHelpText(
      'after',
      examples(
        'baton timers fix-login',
        'baton timers set fix-login follow-up "any news?" --after 2h',
        'baton timers clear fix-login follow-up',
      ),
    );

  timers
    .command('ls', { isDefault: true })
    .alias('list')
    .description('list those that have yet to fire, earliest first')
    .argument('<id>', 'the session')
    .action(
      action(async (context, id: string) => {
        const found = await (await context.session(id)).timers.list();
        await context.result(found, () => describe(found));
      }),
    );

  timers
    .command('set')
    .description('set a timer, in place of any of this name')
    .argument('<id>', 'the session')
    .argument('<name>', 'the timer')
    .argument('[text...]', 'the input; without it, or as -, stdin')
    .option('--after <duration>', 'fire after this long', duration)
    .option('--at <time>', 'fire at this time, such as 2030-01-31T09:00:00Z')
    .option('--event', 'the input is a JSON event, and not the text of a user_input')
    .option('--pool <name>', "the pool to wake (default: the session's)")
    .option('--actor <id>', 'who sets it')
    .action(
      action(async (context, id: string, name: string, words: string[], { after, at, event, ...rest }: SetOptions) => {
        if ((after === undefined) === (at === undefined)) throw usage('Give either --after or --at.');
        const when = at === undefined ? { afterMs: after } : { at: await dateOf(at) };
        const [input, ...others] = await readInput(words, event);
        if (!input || others.length > 0) throw usage('A timer has one event.');
        const set = await (await context.session(id)).timers.set(name, input, { ...when, ...rest });
        await context.result({ name, ...set }, `Timer ${name} of ${id} fires at ${set.at}.`);
      }),
    );

  timers
    .command('clear')
    .description('clear a timer')
    .argument('<id>', 'the session')
    .argument('<name>', 'the timer')
    .option('--actor <id>', 'who clears it')
    .action(
      action(async (context, id: string, name: string, options: { actor?: string }) => {
        const done = await (await context.session(id)).timers.clear(name, options);
        await context.result(
          done,
          done.cleared ? `Cleared timer ${name} of ${id}.` : `${id} has no timer ${name} that has yet to fire.`,
        );
      }),
    );
}
