import type { Command } from 'commander';
import type { NewEvent, SendOptions } from '../../index.js';
import { decodeText } from '../../util/decode.js';
import { hasCode, messageOf, tooLarge } from '../../util/errors.js';
import { action } from '../context.js';
import { usage } from '../failure.js';
import { examples, warn } from '../output.js';

const MAX_INPUT_BYTES = 16 * 1024 * 1024;

async function readStdin(): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes > MAX_INPUT_BYTES) throw tooLarge('The input so far in bytes', bytes, MAX_INPUT_BYTES, 'Send less.');
    chunks.push(chunk);
  }
  const text = await decodeText(Buffer.concat(chunks), 'stdin').catch((error: unknown) => {
    throw usage(messageOf(error));
  });
  return text.replace(/\r?\n$/, '');
}

/** Checked here too, so that --create makes no session for input that is then refused. */
async function parseEvents(text: string): Promise<NewEvent[]> {
  const { checkInput } = await import('../../api/operations.js');
  try {
    return checkInput(JSON.parse(text));
  } catch (error) {
    if (hasCode(error, 'INVALID_INPUT')) throw usage(error.message);
    if (!(error instanceof SyntaxError)) throw error;
    throw usage('With --event the input must be JSON: an object with a "type", or an array of them.');
  }
}

export function addSend(program: Command): void {
  program
    .command('send')
    .description("send input, which reaches the session's holder or wakes its pool")
    .argument('<id>', 'the session')
    .argument('[text...]', 'the input; without it, or as -, stdin')
    .option('--event', 'the input is a JSON event, or an array of them, and not the text of a user_input')
    .option('--pool <name>', "the pool to wake (default: the session's)")
    .option('--create', 'create the session if there is none')
    .option('--actor <id>', 'who sends it')
    .option('--idempotency-key <key>', 'makes it safe to send again')
    .addHelpText(
      'after',
      examples(
        'baton send fix-login "and the tests?" --pool chat',
        'git diff | baton send review --create --pool chat',
        `baton send fix-login --event '{"type":"ci_finished","ok":true}'`,
      ),
    )
    .action(
      action(
        async (
          context,
          id: string,
          words: string[],
          { event, create, ...options }: SendOptions & { event?: boolean; create?: boolean },
        ) => {
          const given = words.join(' ');
          const text = given === '-' || (words.length === 0 && !process.stdin.isTTY) ? await readStdin() : given;
          if (text.trim() === '') throw usage('There is nothing to send. Give the text, or pipe it in.');
          const input = event ? await parseEvents(text) : { type: 'user_input', content: text };
          const baton = await context.connect();
          const sent = await (create ? await baton.open({ id }) : baton.session(id)).send(input, options);
          const { firstSeq, lastSeq, failure } = sent;
          if (failure !== undefined)
            warn(`${id} has failed, so this input waits for \`baton retry\`. The reason: ${failure}`);
          await context.result(sent, `Sent to ${id} as seq ${firstSeq}${lastSeq > firstSeq ? ` to ${lastSeq}` : ''}.`);
        },
      ),
    );
}
