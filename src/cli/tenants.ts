// The flags of a command that can go beyond `--tenant`.
import { type Command, Option } from 'commander';
import { list } from './arguments.js';

export interface TenantFlags {
  tenants?: string[];
  allTenants?: boolean;
}

export function withTenantFlags(command: Command): Command {
  return command
    .option('--tenants <names>', 'for these tenants, with commas between them', list)
    .addOption(new Option('--all-tenants', 'for every tenant').conflicts('tenants'));
}

export function tenantsOf({ tenants, allTenants }: TenantFlags): string[] | 'all' | undefined {
  return allTenants ? 'all' : tenants;
}
