import { type Command, Option } from 'commander';
import { STATUSES } from '../model/info.js';
import { duration, wholeNumber } from './arguments.js';

/** A date as it is, and a duration as that long ago. */
function moment(text: string): string | number {
  return /^[\d.]+(ms|[smhd])$/.test(text) ? Date.now() - duration(text) : text;
}

/** The flags of a `SessionFilter`, under its own names. */
export function addFilters(command: Command): Command {
  return command
    .option('--project <name>', 'only sessions of this project')
    .addOption(new Option('--status <status>', 'only those with this status').choices(STATUSES))
    .option('--since <time>', 'created at or after a date, or a time ago such as 2h', moment)
    .option('--until <time>', 'created at or before', moment)
    .option('--provider <name>', 'only those of this provider')
    .option('--model <name>', 'only those of this model')
    .option('--min-tokens <count>', 'with at least this many tokens', wholeNumber)
    .option('--title-contains <text>', 'with this in their title, in any case')
    .option('--waiting', 'only those that wait for a person');
}
