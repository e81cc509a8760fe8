import type { Command } from 'commander';

export function addToken(program: Command): void {
  program.command('token').description('make a token for the gateway');
}
