import type { Command } from 'commander';
import { action } from '../context.js';
import { examples, oneLine, table } from '../output.js';

export function addHosts(program: Command): void {
  program
    .command('hosts')
    .description('list the live hosts, with their pools and sessions')
    .addHelpText('after', examples('baton hosts', 'baton hosts --json | jq .[].sessions'))
    .action(
      action(async (context) => {
        const hosts = await (await context.connect()).hosts();
        const rows = hosts.map(({ host, pools, concurrency, sessions }) => [
          host,
          pools.join(', ') || undefined,
          concurrency,
          sessions.length,
          oneLine(sessions.join(', '), 80),
        ]);
        await context.result(
          hosts,
          rows.length > 0 ? table(['HOST', 'POOLS', 'CAPACITY', 'HOLDS', 'SESSIONS'], rows) : 'No live hosts.',
        );
      }),
    );
}
