import type { RepositoryOptions } from '../features/workspaces/git/repository.js';
import type { Swept } from '../features/workspaces/sweep.js';
import { Baton } from './baton.js';

/**
 * Removes, for every tenant, this clone's worktrees whose leases have ended, and from the remote the saved work of
 * sessions that have ended or been deleted. Any host may run it at any time.
 */
export async function sweepWorkspaces(baton: Baton, options: RepositoryOptions): Promise<Swept> {
  const { sweep } = await import('../features/workspaces/sweep.js');
  return sweep(Baton.runtimeOf(baton), options);
}
