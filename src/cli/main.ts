#!/usr/bin/env node
import { report } from './failure.js';
import { createProgram } from './program.js';

// `write` hears of a failure on stdout through its callback, and one on stderr can be told to nobody.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);

const program = createProgram();
try {
  await program.parseAsync();
} catch (error) {
  process.exitCode = report(error, program.opts().json === true);
}
