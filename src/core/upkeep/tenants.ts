import type { Archive } from '../../archive/archive.js';
import { readCreation } from '../../archive/branches.js';
import { tenantFolder } from '../../archive/layout.js';
import { BatonError, ignoring } from '../../util/errors.js';

/** The tenants that have a folder in the archive. Where its name is not the tenant's, a first record says whose it is. */
export async function archivedTenants(archive: Archive): Promise<string[]> {
  async function tenantOf(name: string): Promise<string[]> {
    if (tenantFolder(name) === name) return [name];
    let unreadable = false;
    for (const folder of (await archive.sessionFolders(name)).live) {
      if ((await folder.segments()).length === 0) continue;
      const creation = await readCreation(folder).catch(ignoring('ARCHIVE_DAMAGED'));
      if (creation) return [creation.tenant];
      unreadable = true;
    }
    if (!unreadable) return [];
    const message = `No session in the archive's folder ${name} says whose it is. Verify that tenant with --tenant.`;
    throw new BatonError('ARCHIVE_DAMAGED', message, { path: name });
  }
  const tenants: string[] = [];
  for (const name of await archive.tenantFolders()) tenants.push(...(await tenantOf(name)));
  return tenants.sort();
}
