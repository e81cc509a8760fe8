import type { Command } from 'commander';
import type { SessionInfo } from '../../index.js';
import { action } from '../context.js';
import { describeActor } from '../describe.js';
import { type Cell, count, examples, table, toJson } from '../output.js';

function describe(info: SessionInfo): string {
  const { summary, question, lineage } = info;
  const tools = Object.entries(summary.toolBreakdown).sort(([, a], [, b]) => b - a);
  const marks = [info.status, info.cold && 'cold', info.held && 'on hold', info.pendingInput && 'input waiting'];
  const rows: Cell[][] = [
    ['Session', info.id],
    ['Title', summary.title],
    ['Project', info.project],
    ['Status', marks.filter(Boolean).join(', ')],
    ['Failure', info.failure],
    ['State', info.state],
    ['Question', question && `${question.prompt} (id ${question.id})`],
    ['Choices', question?.choices?.join(', ')],
    ['Deadline', question?.deadline],
    ['Holder', info.holder ?? 'nobody'],
    ['Owner version', String(info.ownerVersion)],
    ['Pool', info.pool],
    ['Actor', info.currentActor && describeActor(info.currentActor)],
    ['Earlier actors', info.previousActors.map(describeActor).join(', ')],
    ['Parent', lineage && `${lineage.parent} (${lineage.kind}, ${lineage.status})`],
    ['Records', `${count(info.lastSeq)}, of which ${count(info.archivedSeq)} archived`],
    ['Created', info.createdAt],
    ['Updated', info.updatedAt],
    ['Model', [summary.model, summary.provider].filter(Boolean).join(', from ')],
    ['Tokens', count(summary.tokenTotal)],
    ['Tool calls', `${count(summary.toolCallCount)}, of which ${count(summary.toolErrorCount)} failed`],
    ['Tools', tools.map(([name, calls]) => `${name} ${count(calls)}`).join(', ')],
    ['Outcome', summary.outcome],
    ['Metadata', Object.keys(info.metadata).length > 0 ? toJson(info.metadata) : undefined],
  ];
  return table(
    [],
    rows.filter(([, value]) => value),
  );
}

export function addShow(program: Command): void {
  program
    .command('show')
    .description("show a session's owner, status and summary")
    .argument('<id>', 'the session')
    .addHelpText('after', examples('baton show fix-login', 'baton show fix-login --json | jq .summary'))
    .action(
      action(async (context, id: string) => {
        const info = await (await context.session(id)).info();
        await context.result(info, () => describe(info));
      }),
    );
}
