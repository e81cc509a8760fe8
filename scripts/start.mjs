// `npm start -- [FILE...]`: the demo, run from the folder where the command was typed.
import { join } from 'node:path';
import { node, root } from './lib/run.mjs';
import { setUp } from './lib/setup.mjs';

const demo = [join(root, 'dist/src/cli/main.js'), 'demo', ...process.argv.slice(2)];
process.exitCode = (await setUp()) ? await node(demo, { cwd: process.env.INIT_CWD ?? process.cwd() }) : 1;
