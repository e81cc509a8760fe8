import { type Command, InvalidArgumentError } from 'commander';
import type { poolsOf } from '../../api/operations.js';
import type { PoolSettings } from '../../index.js';
import { BatonError } from '../../util/errors.js';
import { wholeNumber } from '../arguments.js';
import { action } from '../context.js';
import { count, examples, oneLine, table, warn } from '../output.js';
import { type TenantFlags, tenantsOf, withTenantFlags } from '../tenants.js';

type Overview = Awaited<ReturnType<typeof poolsOf>>[number];

const operations = (): Promise<typeof import('../../api/operations.js')> => import('../../api/operations.js');

function decimal(text: string): number {
  if (!/^\d{1,9}(\.\d+)?$/.test(text)) throw new InvalidArgumentError('Expected a number, such as 2 or 0.5.');
  return Number(text);
}

function describeSettings({ maxRunning, weight }: PoolSettings): string {
  return `${maxRunning === undefined ? 'no limit' : `at most ${maxRunning} running`}, weight ${weight}`;
}

function describePools(pools: Overview[], oneTenant: boolean): string {
  if (pools.length === 0) return 'No pool has work, hosts or settings.';
  const rows = pools.map(({ pool, waiting, limited, unserved, oldestWaitMs, running, hosts, settings }) => {
    const limits = settings.flatMap(({ maxRunning }) => maxRunning ?? []);
    const notes = [unserved > 0 && `no host takes ${unserved}`, limited > 0 && `${limited} held back by a limit`];
    return [
      pool,
      waiting,
      waiting > 0 ? `${(oldestWaitMs / 1000).toFixed(1)}s` : undefined,
      running,
      hosts.length,
      oneTenant || limits.length === 0 ? limits[0] : `for ${count(limits.length, 'tenant')}`,
      notes.filter(Boolean).join(', ') || undefined,
    ];
  });
  return table(['POOL', 'WAITING', 'OLDEST', 'RUNNING', 'HOSTS', 'LIMIT', 'NOTE'], rows);
}

export function addPool(program: Command): void {
  const pool = program
    .command('pool')
    .description("list the pools, set a tenant's limit and weight, or move sessions to another pool")
    .addHelpText(
      'after',
      examples(
        'baton pool ls --all-tenants',
        'baton pool configure support --tenant acme --max-running 20 --weight 2',
        'baton pool move support support-v2 --all-tenants',
      ),
    );

  withTenantFlags(pool.command('ls', { isDefault: true }))
    .alias('list')
    .description('list the pools with their backlog, oldest wait, hosts and limit')
    .action(
      action(async (context, flags: TenantFlags) => {
        const baton = await context.connect();
        const tenants = tenantsOf(flags) ?? [baton.tenantName];
        const pools = await (await operations()).poolsOf(baton, tenants);
        await context.result(pools, () => describePools(pools, tenants !== 'all' && tenants.length === 1));
      }),
    );

  pool
    .command('configure')
    .description("change the tenant's settings for a pool, or without flags show them")
    .argument('<pool>', 'the pool')
    .option('--max-running <n>', 'how many of its sessions may run at once; 0 starts no more', wholeNumber)
    .option('--no-max-running', 'lift the limit')
    .option('--weight <n>', 'its share beside other tenants (default: 1)', decimal)
    .action(
      action(
        async (context, name: string, { maxRunning, weight }: { maxRunning?: number | false; weight?: number }) => {
          const handle = (await context.connect()).pool(name);
          const settings = await (maxRunning === undefined && weight === undefined
            ? handle.settings()
            : handle.configure({ maxRunning: maxRunning === false ? null : maxRunning, weight }));
          await context.result(settings, `Pool ${oneLine(name)}: ${describeSettings(settings)}.`);
        },
      ),
    );

  withTenantFlags(pool.command('move'))
    .description('move every session that names a pool to another; if it is cut off, run it again')
    .argument('<from>', 'the pool that they have')
    .argument('<to>', 'the pool that they get')
    .action(
      action(async (context, from: string, to: string, flags: TenantFlags) => {
        const done = await (await context.connect()).pool(from).moveTo(to, { tenants: tenantsOf(flags) });
        const { moved, running, skipped } = done;
        const held = running > 0 ? ` ${running} will finish the lease at hand on the old host.` : '';
        await context.result(done, `Moved ${count(moved, 'session')} from ${oneLine(from)} to ${oneLine(to)}.${held}`);
        if (skipped.length === 0) return;
        for (const { tenant, session, message } of skipped) warn(oneLine(`${tenant}/${session}: ${message}`));
        throw new BatonError('ARCHIVE_DAMAGED', `${count(skipped.length, 'session')} could not be read, and stayed.`);
      }),
    );
}
