import type { Command } from 'commander';
import { wholeNumber } from '../arguments.js';
import { action, type Context } from '../context.js';
import { describeActor } from '../describe.js';
import { usage } from '../failure.js';
import { examples, table } from '../output.js';

interface Options {
  seq?: number;
  author?: string;
  resolve?: string;
}

async function annotate(
  context: Context,
  id: string,
  words: string[],
  { seq, resolve, ...options }: Options,
): Promise<void> {
  if (words.length > 0 && resolve !== undefined) throw usage('Give a text or --resolve, not both.');
  const session = await context.session(id);
  const author = options.author ?? (process.env.USER || process.env.USERNAME || { kind: 'system' as const });
  if (resolve !== undefined) {
    await session.resolveAnnotation(resolve, { by: author });
    return context.result({ id: resolve, resolved: true }, `Resolved ${resolve}.`);
  }
  if (words.length > 0) {
    const at = seq ?? (await session.info()).lastSeq;
    const note = await session.annotate({ seq: at, text: words.join(' '), author });
    return context.result(note, `Annotated seq ${at}. The annotation's id is ${note.id}.`);
  }
  const notes = (await session.annotations()).filter((note) => seq === undefined || note.seq === seq);
  const rows = notes.map((note) => [
    note.id,
    note.seq,
    describeActor(note.author),
    note.resolved ? 'resolved' : 'open',
    note.text,
  ]);
  return context.result(
    notes,
    rows.length > 0 ? table(['ID', 'SEQ', 'AUTHOR', 'STATE', 'TEXT'], rows) : 'No annotations.',
  );
}

export function addAnnotate(program: Command): void {
  program
    .command('annotate')
    .description("put a note on a record, or list a session's notes")
    .argument('<id>', 'the session')
    .argument('[text...]', 'the note; without it, the notes are listed')
    .option('--seq <seq>', 'the record that it is about (default: the last)', wholeNumber)
    .option('--author <id>', 'who says so (default: your login name)')
    .option('--resolve <annotation>', 'mark this note as dealt with')
    .addHelpText(
      'after',
      examples('baton annotate fix-login --seq 12 "this deleted the wrong file"', 'baton annotate fix-login'),
    )
    .action(action(annotate));
}
