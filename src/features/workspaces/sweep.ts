import { tryReadFields } from '../../core/log/info.js';
import type { Log, Reader, Writer } from '../../core/log/log.js';
import { describeFailure } from '../../core/telemetry.js';
import type { Claim } from './git/clone.js';
import { Repository, type RepositoryOptions } from './git/repository.js';
import { type Owner, workspaceKey } from './git/state.js';
import { hasEnded, STANDING_FIELDS } from './saved.js';

/** What a sweep removed. */
export interface Swept {
  /** The paths of this host's worktrees whose leases had ended. */
  worktrees: string[];
  /** The ended or deleted sessions whose saved work was on the remote. */
  sessions: { tenant: string; id: string }[];
}

export function ownerOf({ runtime, ref }: Log, incarnation: string): Owner {
  return { deployment: runtime.store.keys.marker, tenant: ref.tenant, id: ref.id, incarnation };
}

export function keyOf({ tenant, id, incarnation }: Owner): string {
  return workspaceKey(tenant, id, incarnation);
}

const logOf = (runtime: Reader, { tenant, id }: Owner): Log => ({
  runtime,
  ref: runtime.store.keys.session(tenant, id),
});
const isOurs = (runtime: Reader, owner: Owner): boolean => owner.deployment === runtime.store.keys.marker;

/** Whose the saved work or the worktree is: a session that is there, one that was deleted, or one unknown here. */
async function lookUp(runtime: Reader, owner: Owner): Promise<{ fence?: number; over: boolean } | undefined> {
  if (!isOurs(runtime, owner)) return undefined;
  const log = logOf(runtime, owner);
  const reading = await tryReadFields(log, [...STANDING_FIELDS, 'fence', 'leaseUntil']);
  if (reading?.fields.incarnation !== owner.incarnation) {
    // Only a tombstone proves a delete: the session may be another Redis's, or be waiting for a restore.
    return (await runtime.archive.folder(log.ref, owner.incarnation).isDeleted()) ? { over: true } : undefined;
  }
  const { fields, now } = reading;
  const held = fields.leaseUntil > now;
  return { fence: held ? fields.fence : undefined, over: await hasEnded(log, fields) };
}

function sweepWorktrees(runtime: Reader, repository: Repository): Promise<string[]> {
  return repository.sweep(async ({ owner, fence }: Claim) => {
    const session = owner && (await lookUp(runtime, owner));
    return !session || session.fence === fence;
  });
}

/** Removes from the remote the saved work of those sessions among `wanted` that have ended or been deleted. */
export async function sweepRemote(
  runtime: Reader,
  repository: Repository,
  wanted: (owner: Owner) => boolean,
): Promise<Swept['sessions']> {
  const sessions: Swept['sessions'] = [];
  for (const owner of (await repository.owners()).filter(wanted)) {
    if (!(await lookUp(runtime, owner))?.over) continue;
    await repository.forget(keyOf(owner));
    sessions.push({ tenant: owner.tenant, id: owner.id });
  }
  return sessions;
}

export async function sweep(runtime: Reader, options: RepositoryOptions): Promise<Swept> {
  const repository = await Repository.at(options);
  const worktrees = await sweepWorktrees(runtime, repository);
  return { worktrees, sessions: await sweepRemote(runtime, repository, () => true) };
}

const repositories = new WeakMap<Reader, Map<string, Promise<Repository>>>();

/** The host's repository. Its first use clears away what an earlier process left on this disk. */
export function repositoryOf({ runtime, ref }: Log<Writer>, options: RepositoryOptions): Promise<Repository> {
  const known = repositories.get(runtime) ?? new Map<string, Promise<Repository>>();
  repositories.set(runtime, known);
  const name = JSON.stringify([options.repository, options.remote, options.folder, options.timeoutMs]);
  const open = async (): Promise<Repository> => {
    const repository = await Repository.at(options);
    await sweepWorktrees(runtime, repository).catch((error: unknown) =>
      runtime.telemetry.log('warn', ref, 'could not sweep worktrees', describeFailure(error)),
    );
    return repository;
  };
  const repository = known.get(name) ?? open();
  known.set(name, repository);
  repository.catch(() => known.delete(name));
  return repository;
}
