import type { RepositoryOptions } from '../../workspace/repository.js';
import { Baton } from '../baton.js';
import { type Swept, sweep } from './sweep.js';

/**
 * Removes, for every tenant, this clone's worktrees whose leases have ended, and from the remote the saved work of
 * sessions that have ended or been deleted. Any host may run it at any time.
 */
export function sweepWorkspaces(baton: Baton, options: RepositoryOptions): Promise<Swept> {
  return sweep(Baton.runtimeOf(baton), options);
}
