// The lead agent. Between inputs it holds no lease, and each reaction is safe to repeat after a takeover.
import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { CHECK, CONTRACT, EDITS } from './script.mjs';

const exitCodeOf = (file, cwd) =>
  new Promise((resolve) => execFile(process.execPath, [file], { cwd }, (error) => resolve(error ? 1 : 0)));

export function createLead(repository, say) {
  const stateOf = async (lease) => (await lease.session.info()).state;

  async function propose(lease, intent) {
    await lease.coder.progress({ type: 'intent', intent, maxIterations: 3 });
    await lease.coder.progress({ type: 'contract_proposed', contract: CONTRACT });
    await lease.transition('contract_proposed');
    await lease.ask({ id: 'contract', prompt: CONTRACT.description, choices: ['confirm', 'reject'] });
    say(`proposes: ${CONTRACT.description}`);
  }

  async function delegate(lease) {
    if ((await stateOf(lease)) === 'contract_proposed') await lease.transition('contract_confirmed');
    if ((await stateOf(lease)) === 'contract_confirmed') await lease.transition('running');
    await lease.coder.progress({ type: 'iteration_started' }, { idempotencyKey: 'iteration-1' });
    const workspace = await lease.workspace({ repository, label: 'lead' });
    await writeFile(join(workspace.path, 'check.mjs'), CHECK);
    for (const name of Object.keys(EDITS)) {
      await lease.spawn({
        name,
        pool: 'coders',
        completion: 'merge_back',
        input: { type: 'user_input', content: name },
      });
    }
    say('has started two children');
  }

  async function mergeAndCheck(lease, child) {
    const workspace = await lease.workspace({ repository });
    const merged = await lease.merge(child);
    if (merged.status !== 'merged') return fail(lease, `${child} conflicts in ${merged.files.join(', ')}`);
    say(`has merged ${child}`);
    const { children } = await lease.session.tree();
    if (children.some(({ info }) => info.lineage.status !== 'merged')) return;

    for (const { name, command } of CONTRACT.checks) {
      const exitCode = await exitCodeOf(command, workspace.path);
      await lease.coder.progress({ type: 'check_completed', name, passed: exitCode === 0, exitCode });
      if (exitCode !== 0) return fail(lease, `The check ${name} failed`);
    }
    await lease.coder.requestApproval();
    say('has passed its checks, and asks for approval');
  }

  async function publish(lease) {
    const result = await (await lease.workspace({ repository })).publish();
    if (!result.published) return fail(lease, `${result.branch} conflicts in ${result.conflicts.join(', ')}`);
    say(`has published to ${result.branch}`);
  }

  async function fail(lease, message) {
    await lease.coder.progress({ type: 'error', message });
    await lease.transition('failed');
    say(`gives up: ${message}`);
  }

  async function react(lease, event) {
    if (['merged', 'failed', 'abandoned'].includes(await stateOf(lease))) return;
    if (event.type === 'user_input') return propose(lease, event.content);
    if (event.type === 'baton.child_finished') {
      return event.status === 'failed' ? fail(lease, `${event.child} failed`) : mergeAndCheck(lease, event.child);
    }
    if (event.answer === 'confirm') return delegate(lease);
    if (event.answer === 'approve') return publish(lease);
    await lease.transition('abandoned');
  }

  return async (lease) => {
    for await (const { seq, event } of lease.inbox()) {
      await react(lease, event);
      await lease.ack(seq);
    }
  };
}
