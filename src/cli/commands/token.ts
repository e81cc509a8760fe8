import { type Command, Option } from 'commander';
import type { Scope } from '../../gateway/access/tokens.js';
import { duration } from '../arguments.js';
import { action } from '../context.js';
import { examples, table, warn } from '../output.js';
import { type TenantFlags, tenantsOf, withTenantFlags } from '../tenants.js';

const tokens = (): Promise<typeof import('../../gateway/access/tokens.js')> => import('../../gateway/access/tokens.js');

export function addToken(program: Command): void {
  const token = program.command('token').description("make, list and revoke a tenant's tokens for the gateway");
  withTenantFlags(token.command('create'))
    .description('make a token, and show it this once')
    .addOption(
      new Option('--scope <scope>', 'what it may do').choices(['read', 'write', 'admin']).makeOptionMandatory(),
    )
    .option('--name <text>', 'what it is for')
    .option('--ttl <duration>', 'how long it is good for (default: until it is revoked)', duration)
    .addHelpText(
      'after',
      examples(
        'baton token create --scope write --tenant acme --name python-hosts --ttl 90d',
        'baton token create --scope write --all-tenants --name shared-hosts',
      ),
    )
    .action(
      action(
        async (
          context,
          { scope, name, ttl, ...flags }: { scope: Scope; name?: string; ttl?: number } & TenantFlags,
        ) => {
          const options = { scope, name, ttlMs: ttl, tenants: tenantsOf(flags) };
          const made = await (await tokens()).createToken(await context.connect(), options);
          await context.result(made, made.token);
          if (!context.json) warn(`Keep it now, as only its hash is stored. Its id is ${made.id}.`);
        },
      ),
    );
  token
    .command('ls')
    .description('list the tokens, newest first')
    .action(
      action(async (context) => {
        const all = await (await tokens()).listTokens(await context.connect());
        const rows = all.map(({ id, scope, createdAt, expiresAt, name, tenants }) => [
          id,
          scope,
          createdAt,
          expiresAt,
          name,
          tenants === 'all' ? '(all)' : tenants?.join(', '),
        ]);
        await context.result(all, () => table(['ID', 'SCOPE', 'CREATED', 'EXPIRES', 'NAME', 'TENANTS'], rows));
      }),
    );
  token
    .command('revoke')
    .description('revoke a token; every gateway refuses it within 5 seconds')
    .argument('<id>', 'its id, or the token itself')
    .action(
      action(async (context, given: string) => {
        const { id } = await (await tokens()).revokeToken(await context.connect(), given);
        await context.result({ id, revoked: true }, `Revoked ${id}.`);
      }),
    );
}
