import type { Command } from 'commander';
import type { Baton, Verified } from '../../index.js';
import { BatonError } from '../../util/errors.js';
import { action, type Context } from '../context.js';
import { usage } from '../failure.js';
import { count, examples, progress, table } from '../output.js';

export function describeVerified({ sessions, records, problems, branches }: Verified): string {
  const lines = problems.map(({ session, seq, damage, message }) => `${session}: seq ${seq} is ${damage}. ${message}`);
  if (branches.length > 0) {
    const rows = branches.map(({ session, branch, firstSeq, lastSeq }) => [session, branch, firstSeq, lastSeq]);
    lines.push(
      'A failover has left records that these sessions no longer have:',
      table(['SESSION', 'BRANCH', 'FIRST SEQ', 'LAST SEQ'], rows),
      'Read one with `baton cat ID --branch BRANCH`, and keep it with `baton recover ID BRANCH`.',
    );
  }
  const verdict = problems.length > 0 ? `${count(problems.length)} damaged` : 'no damage';
  return [
    ...lines,
    `Checked ${count(sessions, 'session')}: ${count(records, 'archived record')} intact, ${verdict}.`,
  ].join('\n');
}

export function requireIntact({ problems: [first] }: Verified): void {
  if (!first) return;
  const { session, seq, damage } = first;
  const message = `The archive is damaged, first at seq ${seq} of ${JSON.stringify(session)}. Bring its files back from a backup.`;
  throw new BatonError('ARCHIVE_DAMAGED', message, { session, seq, reason: damage });
}

function verifyTenant(baton: Baton): Promise<Verified> {
  return baton.verify({
    onProgress: ({ sessions }) => progress(`${baton.tenantName}: checked ${count(sessions, 'session')}`),
  });
}

async function verifyAll(context: Context, baton: Baton): Promise<void> {
  const results: (Verified & { tenant: string })[] = [];
  for (const tenant of await (await import('../../api/operations.js')).listTenants(baton))
    results.push({ tenant, ...(await verifyTenant(baton.tenant(tenant))) });
  const text = results.map((each) => `Tenant ${each.tenant}\n${describeVerified(each)}`).join('\n\n');
  await context.result(results, text || 'Nothing is archived yet.');
  results.forEach(requireIntact);
}

export function addVerify(program: Command): void {
  program
    .command('verify')
    .summary('check the archive against its hash chains')
    .description(
      'Names the first edited, missing or reordered record of each session, and lists the branches that failovers have left.',
    )
    .argument('[id]', "one session (default: all the tenant's)")
    .option('--all-tenants', 'every tenant that has files in the archive')
    .addHelpText('after', examples('baton verify fix-login', 'baton verify --all-tenants'))
    .action(
      action(async (context, id: string | undefined, { allTenants }: { allTenants?: boolean }) => {
        if (allTenants && id !== undefined) throw usage('Give an id or --all-tenants, not both.');
        const baton = await context.connect();
        if (allTenants) return verifyAll(context, baton);
        const verified = await (id === undefined ? verifyTenant(baton) : baton.session(id).verify());
        await context.result(verified, () => describeVerified(verified));
        requireIntact(verified);
      }),
    );
}
