import type { Writer } from '../log/log.js';
import type { SharedFinders } from '../pools/shared-finders.js';
import type { Presence } from './presence.js';
import type { Renewals } from './renewals.js';
import type { Server } from './server.js';
import type { Tenure } from './tenure.js';

/** What holding leases takes. */
export interface Holder extends Writer {
  readonly finders: SharedFinders;
  readonly renewals: Renewals;
  readonly presence: Presence;
  /** The leases that this process renews. */
  readonly tenures: Set<Tenure>;
  /** The handoffs under way. */
  readonly handoffs: Set<Promise<unknown>>;
  readonly servers: Set<Server>;
  /** Refuses what would outlive a `close` that has begun. */
  requireOpen(): void;
}
