import { z } from 'zod';
import { readFields } from '../../core/log/info.js';
import { sibling } from '../../core/log/log.js';
import type { Tenure } from '../../core/ownership/tenure.js';
import { nameSchema } from '../../model/names.js';
import { BatonError } from '../../util/errors.js';
import { invalid, validate } from '../../util/validate.js';
import { type RepositoryOptions, repositoryOptionsSchema } from './git/repository.js';
import { labelSchema, refSchema, type WorkspaceState } from './git/state.js';
import { hasEnded, inheritedState, readSaved, STANDING_FIELDS, savedIn } from './saved.js';
import { keyOf, ownerOf, repositoryOf } from './sweep.js';
import { Workspace } from './workspace.js';

/** `from`, `base` and `label` count only when the session has no workspace yet. */
export interface WorkspaceOptions extends RepositoryOptions {
  /** The id of a session whose saved work this one begins as a copy of. For a sub-session, the default is its parent. */
  from?: string;
  /** Otherwise, the branch, tag or commit to begin at. The default is the remote's default branch. */
  base?: string;
  /** The branch is named `baton/<label>-<a hash of the session>`. The default is `work`. */
  label?: string;
  /** Keeps the saved work of a session that has failed, until it is disposed of or the session is deleted. */
  keepWorkspaceOnFailure?: boolean;
}

const optionsSchema = repositoryOptionsSchema.extend({
  from: nameSchema.optional(),
  base: refSchema.optional(),
  label: labelSchema.optional(),
  keepWorkspaceOnFailure: z.boolean().optional(),
});

const opened = new WeakMap<Tenure, Promise<Workspace>>();

async function stateOf(tenure: Tenure, id: string): Promise<WorkspaceState> {
  const state = await readSaved(sibling(tenure, id));
  if (!state) throw invalid('options.from', `session ${JSON.stringify(id)} has no saved workspace`);
  return state;
}

async function open(tenure: Tenure, options: WorkspaceOptions): Promise<Workspace> {
  const { from, base, label, keepWorkspaceOnFailure, ...where } = options;
  const { fence, signal, ref } = tenure;
  signal.throwIfAborted();
  if (!tenure.runtime.tenures.has(tenure)) throw invalid('lease', 'a lease held by its token has no host to work on');
  const repository = await repositoryOf(tenure, where);
  await tenure.settled();
  const fields = await readFields(tenure, STANDING_FIELDS);
  if (await hasEnded(tenure, fields)) {
    const message = `Session ${JSON.stringify(ref.id)} has ended, and its workspace with it. Start a new session.`;
    throw new BatonError('INVALID_TRANSITION', message, { session: ref.id, reason: 'ended' });
  }

  const recorded = savedIn(fields);
  const start =
    recorded ?? (await (from === undefined ? inheritedState(tenure, fields) : stateOf(tenure, from))) ?? base;
  const owner = ownerOf(tenure, tenure.grant.incarnation);
  const key = keyOf(owner);
  const worktree = await repository.open({ key, fence, from: start, label, owner, signal });
  const keepOnFailure = keepWorkspaceOnFailure ?? recorded?.keepOnFailure ?? false;
  const workspace = new Workspace(tenure, { repository, worktree, key, recorded, keepOnFailure });
  // So that a successor begins where this host did, though the base may move.
  if (!recorded) await workspace.save().catch((error: unknown) => workspace.abandon(error));
  await workspace.warnOfLfsPointers();
  return workspace;
}

/** The workspace that this lease has open, if any. */
export async function openWorkspaceOf(tenure: Tenure): Promise<Workspace | undefined> {
  const workspace = await opened.get(tenure)?.catch(() => undefined);
  return workspace?.disposed ? undefined : workspace;
}

/** Every call on one lease gives the same workspace, until it is disposed of. */
export async function workspaceOf(tenure: Tenure, given: WorkspaceOptions): Promise<Workspace> {
  const options = validate(optionsSchema, given, 'options');
  const workspace = openWorkspaceOf(tenure).then((earlier) => earlier ?? open(tenure, options));
  opened.set(tenure, workspace);
  return workspace;
}
