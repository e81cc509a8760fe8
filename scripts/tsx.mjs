// Sets the project up, then runs a TypeScript file with its arguments.
import { node } from './lib/run.mjs';
import { setUp } from './lib/setup.mjs';

process.exitCode = (await setUp()) ? await node(['--import', 'tsx', ...process.argv.slice(2)]) : 1;
