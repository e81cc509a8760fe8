import type { Command } from 'commander';
import type { AuditEntry } from '../../index.js';
import { action } from '../context.js';
import { describeActor, describeTime, describeValue } from '../describe.js';
import { examples, oneLine, print, printJsonArray, toJson, write } from '../output.js';
import { describeVerified, requireIntact } from './verify.js';

const CALL_STATES = {
  denied: 'denied',
  waiting: 'waiting for approval',
  pending: 'no result yet',
  not_run: 'not run',
  interrupted: 'may have run',
};

function describe(entry: AuditEntry): string {
  switch (entry.kind) {
    case 'tool_call': {
      const outcome = entry.resultSeq === undefined ? 'no result' : entry.isError ? 'failed' : 'ok';
      const state = entry.state && CALL_STATES[entry.state];
      return `${entry.name} (${state ?? outcome}) ${oneLine(describeValue(entry.input), 80)}`;
    }
    case 'asked':
      return oneLine(entry.prompt, 100);
    case 'answered':
      return oneLine(describeValue(entry.answer), 100);
    case 'turn_started':
      return `turn ${entry.turn}`;
    case 'turn_ended':
      return `turn ${entry.turn} ${entry.status}${entry.error ? `: ${oneLine(entry.error.message, 100)}` : ''}`;
    case 'attempt_failed':
      return oneLine(entry.error.message, 100);
    case 'turn_step_finished':
      return `${entry.key}${entry.late ? ' (late)' : ''}`;
    case 'turn_step_failed':
      return `${entry.key}${entry.mayHaveRun ? ' (may have run)' : ''}: ${oneLine(entry.error.message, 100)}`;
    case 'wait_opened':
      return `${entry.key} (${entry.waitsFor})`;
    case 'wait_ended':
      return entry.key;
    case 'cancelled':
      return entry.reason ?? '';
    case 'state_changed':
      return `${entry.from ?? 'start'} to ${entry.to}`;
    case 'handoff_committed': {
      const to = [entry.toHost, entry.toActor && describeActor(entry.toActor)].filter(Boolean).join(', ');
      return `to ${to}${entry.note ? `: ${entry.note}` : ''}`;
    }
    case 'acquired':
      return `${entry.host} (${entry.reason}${entry.fromHost ? ` from ${entry.fromHost}` : ''})`;
  }
}

function lineOf(entry: AuditEntry): string {
  const { seq, ts, kind, by } = entry;
  const author = by ? `, by ${by.actor ? describeActor(by.actor) : by.host}` : '';
  return oneLine(`${String(seq).padStart(6)}  ${describeTime(ts)}  ${kind.padEnd(18)}  ${describe(entry)}${author}`);
}

export function addAudit(program: Command): void {
  program
    .command('audit')
    .summary('list tool calls, approvals, turns and changes of owner')
    .description(
      "Verifies the session's archived records, then lists every tool call, approval, change of state and change of owner, and each turn's attempts, steps, waits and outcome.",
    )
    .argument('<id>', 'the session')
    .addHelpText('after', examples('baton audit fix-login', 'baton audit fix-login --json | jq .entries'))
    .action(
      action(async (context, id: string) => {
        const session = await context.session(id);
        const verified = await session.verify();
        // The entries of a damaged session would look as trustworthy as any.
        if (verified.problems.length > 0) await context.result({ verified, entries: [] }, describeVerified(verified));
        requireIntact(verified);
        if (context.json) {
          await print(`{"verified":${toJson(verified)},"entries":`);
          await printJsonArray(session.audit());
          return write('}\n');
        }
        await print(`   SEQ  ${'TIME'.padEnd(20)}  ${'KIND'.padEnd(18)}  DETAILS`);
        for await (const entry of session.audit()) await print(lineOf(entry));
        await print(`\n${describeVerified(verified)}`);
      }),
    );
}
