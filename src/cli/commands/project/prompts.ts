import type { Command } from 'commander';
import { BatonError } from '../../../util/errors.js';
import { list } from '../../arguments.js';
import { usage } from '../../failure.js';
import { oneLine, table } from '../../output.js';
import { onProject, projectOption } from './on-project.js';

async function textOf(text: string | undefined, file: string | undefined): Promise<string> {
  if ((text === undefined) === (file === undefined)) throw usage('Give either a text or --file.');
  const found = text ?? (await (await import('../../../util/text-files.js')).readText(file ?? ''));
  if (found === undefined) throw new BatonError('NOT_FOUND', `There is no file ${file}.`, { path: file });
  return found;
}

export function addPrompts(parent: Command): void {
  const prompts = parent
    .command('prompts')
    .description("save, find and delete a project's prompts")
    .addOption(projectOption());

  prompts
    .command('ls', { isDefault: true })
    .alias('find')
    .description('list the prompts that have all these words')
    .argument('[words...]')
    .option('--tags <a,b>', 'only those with these tags', list)
    .action(
      onProject(async (context, project, words: string[], { tags }: { tags?: string[] }) => {
        const found = await project.prompts.find(words.join(' '), { tags });
        const rows = found.map((prompt) => [prompt.title, prompt.tags.join(',') || '-', oneLine(prompt.text, 60)]);
        await context.result(found, () => (rows.length > 0 ? table(['TITLE', 'TAGS', 'TEXT'], rows) : 'No prompts'));
      }),
    );

  prompts
    .command('show')
    .description("print a prompt's text")
    .argument('<title>')
    .action(
      onProject(async (context, project, title: string) => {
        const prompt = await project.prompts.get(title);
        if (!prompt)
          throw new BatonError(
            'NOT_FOUND',
            `There is no prompt titled ${JSON.stringify(title)}. List those that there are.`,
          );
        await context.result(prompt, prompt.text);
      }),
    );

  prompts
    .command('save')
    .description('save a prompt, in place of any with its title')
    .argument('<title>')
    .argument('[text]')
    .option('--file <path>', 'take the text from a file')
    .option('--tags <a,b>', 'tags', list)
    .action(
      onProject(
        async (
          context,
          project,
          title: string,
          text: string | undefined,
          { file, tags }: { file?: string; tags?: string[] },
        ) => {
          await project.prompts.save({ title, text: await textOf(text, file), tags });
          await context.result(await project.prompts.get(title), `Saved ${title}`);
        },
      ),
    );

  prompts
    .command('rm')
    .description('delete a prompt')
    .argument('<title>')
    .action(
      onProject(async (context, project, title: string) => {
        const deleted = await project.prompts.delete(title);
        await context.result({ deleted }, deleted ? `Deleted ${title}` : `There was no prompt titled ${title}`);
      }),
    );
}
