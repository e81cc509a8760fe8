import type { Command } from 'commander';

export function addGateway(program: Command): void {
  program.command('gateway').description('serve the HTTP API and the web page');
}
