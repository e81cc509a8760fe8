import { mergeConfigs, type RunnableConfig } from '@langchain/core/runnables';
import type { Lease } from '../../index.js';
import { invalid } from '../../util/validate.js';
import { LeaseGuard } from './guard.js';

/** What `leased` adds to a config. */
export type LeasedConfig = {
  configurable: Record<string, unknown> & { thread_id: string };
  callbacks: RunnableConfig['callbacks'];
  durability: 'sync';
  signal: AbortSignal;
};

/**
 * The config for a run on a lease's session. Each step is stored under the lease before the next one starts, so a
 * host that has lost the session can neither write nor start another node, task or tool.
 */
export function leased<const Config extends RunnableConfig & Record<string, unknown> = Record<never, never>>(
  lease: Lease,
  config?: Config,
): Omit<Config, keyof LeasedConfig> & LeasedConfig {
  return {
    ...(config as Config),
    configurable: { thread_id: lease.session.id, ...config?.configurable, baton_lease: lease },
    callbacks: mergeConfigs({ callbacks: config?.callbacks }, { callbacks: [new LeaseGuard(lease)] }).callbacks,
    durability: 'sync',
    signal: config?.signal ? AbortSignal.any([config.signal, lease.signal]) : lease.signal,
  };
}

export function leaseOf({ configurable }: RunnableConfig): Lease | undefined {
  const lease: Lease | undefined = configurable?.baton_lease;
  if (lease && lease.session.id !== String(configurable?.thread_id)) {
    const problem = `the lease is on session ${JSON.stringify(lease.session.id)}. Leave the thread out, or take its own lease`;
    throw invalid('configurable.thread_id', problem);
  }
  return lease;
}
