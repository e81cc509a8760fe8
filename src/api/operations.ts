import { archivedTenants } from '../core/upkeep/tenants.js';
import type { PlanChange } from '../features/plans/calls.js';
import { replacePlan } from '../features/plans/calls.js';
import { Baton } from './baton.js';

// What the command line does that the public API has no call for. None of it is exported from the package.

export { checkInput } from '../core/log/write.js';
export { examine } from '../core/upkeep/doctor.js';
export { requireArchive } from '../core/upkeep/restore.js';
export { removeNamespace } from '../store/remove-namespace.js';

export function listTenants(baton: Baton): Promise<string[]> {
  return archivedTenants(Baton.runtimeOf(baton).archive);
}

export function importPlan(baton: Baton, id: string, plan: (PlanChange & { markdown: string }) | null): Promise<void> {
  const runtime = Baton.runtimeOf(baton);
  return replacePlan({ runtime, ref: runtime.store.keys.session(baton.tenantName, id) }, plan);
}
