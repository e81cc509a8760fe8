import { expect, test } from 'vitest';
import { slowTests } from '../support/servers.js';
import { until } from '../support/until.js';
import { startServers } from './servers.js';

test.runIf(slowTests)(
  'a failover that the sentinels make unasked is in the evidence',
  async () => {
    const { primaries, failovers } = await startServers('sentinel', 'primary');
    const [old] = await primaries();
    const pausedAt = Date.now();
    await old.kill('SIGSTOP');
    await until(async () => (await primaries())[0] !== old, { timeoutMs: 30_000 });
    await old.kill('SIGCONT');

    const { from, to, twoPrimaries } = await until(() => failovers[0], { timeoutMs: 60_000 });
    expect(twoPrimaries).toBe(true);
    expect(from).toBeGreaterThan(pausedAt - 1_000);
    expect(to).toBeGreaterThan(from);
  },
  120_000,
);
