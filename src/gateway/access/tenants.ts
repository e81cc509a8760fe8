import { invalid } from '../../util/validate.js';
import { Refusal } from '../problems.js';
import { TOKEN_TENANT } from './tokens.js';

// A token for several tenants has no default one. Tenants use the same ids, so a request that forgot to name its
// tenant would otherwise reach another's session.

type Tenants = string[] | 'all';

/** Whose sessions a request may reach. */
export interface Reach {
  /** The one that the request is for. A token for several has none unless the request names it. */
  tenant?: string;
  /** Set for a token that was made for several. */
  tenants?: Tenants;
}

export function tenantInHeader(header: string | string[] | undefined): string | undefined {
  if (header === undefined) return undefined;
  try {
    return decodeURIComponent(String(header));
  } catch {
    throw invalid('Baton-Tenant', "expected a tenant's name, percent-encoded");
  }
}

export function requireTenants(allowed: Tenants, wanted: Tenants): void {
  const isAllowed = (tenant: string): boolean =>
    tenant !== TOKEN_TENANT && (allowed === 'all' || allowed.includes(tenant));
  if (wanted === 'all' ? allowed === 'all' : wanted.every(isAllowed)) return;
  const which = wanted === 'all' ? 'every tenant' : `tenant ${JSON.stringify(wanted.find((each) => !isAllowed(each)))}`;
  throw new Refusal('FORBIDDEN', `This token is not for ${which}. See \`baton token create --help\`.`);
}

export function requireOneTenant({ tenant }: Reach): string {
  if (tenant !== undefined) return tenant;
  throw invalid('Baton-Tenant', 'this token is for several tenants, so name one in this header');
}

/** Those that the request gives, if the token allows them. Otherwise the request's tenant, or else all the token's. */
export function tenantsFor({ tenant, tenants }: Reach, given: Tenants | undefined): Tenants {
  const own = tenant === undefined ? [] : [tenant];
  if (given === undefined) return tenant === undefined ? (tenants ?? own) : own;
  requireTenants(tenants ?? own, given);
  return given;
}
