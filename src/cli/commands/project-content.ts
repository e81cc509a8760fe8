import type { Command } from 'commander';

/** Adds the subcommands of `baton project` for what a project's sessions share. */
export function addProjectContent(_project: Command): void {}
