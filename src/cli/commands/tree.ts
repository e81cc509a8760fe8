import type { Command } from 'commander';
import type { SessionTree } from '../../index.js';
import { action } from '../context.js';
import { type Cell, examples, oneLine, table } from '../output.js';

function rowsOf({ info, children }: SessionTree, twig = '', trunk = ''): Cell[][] {
  const { id, lineage, status, holder, lastSeq, question, summary } = info;
  const name = twig && lineage ? id.slice(lineage.parent.length) : id;
  const about = oneLine(question?.prompt ?? summary.title, 60);
  return [
    [twig + name, status, lineage?.status, holder, lastSeq, about],
    ...children.flatMap((child, index) => {
      const last = index === children.length - 1;
      return rowsOf(child, trunk + (last ? '└─ ' : '├─ '), trunk + (last ? '   ' : '│  '));
    }),
  ];
}

export function addTree(program: Command): void {
  program
    .command('tree')
    .description('show a session with its sub-sessions')
    .argument('<id>', 'the session')
    .addHelpText('after', examples('baton tree fix-login'))
    .action(
      action(async (context, id: string) => {
        const tree = await (await context.session(id)).tree();
        await context.result(tree, () =>
          table(['SESSION', 'STATUS', 'PROGRESS', 'HOLDER', 'RECORDS', 'ABOUT'], rowsOf(tree)),
        );
      }),
    );
}
